package proof

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

var outages = map[string]ratchettest.Mode{"absent": ratchettest.Absent, "failing": ratchettest.Failing, "silent": ratchettest.Silent}

func (w *world) neighbour(name string) *ratchettest.Sink {
	return map[string]*ratchettest.Sink{"index": w.index, "access": w.access, "directory": w.directory}[name]
}

// publishedBooks writes n books with a publisher each, so that every one needs every neighbour.
func (w *world) publishedBooks(prefix string, n int) {
	w.t.Helper()
	for _, id := range series(prefix, n) {
		w.list("p" + id)
		w.putBooks(book{Publisher: "p" + id}, id)
	}
}

func TestOutageLosesNothingAndEndsUnaided(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"index", "access", "directory"} {
		for outage, mode := range outages {
			t.Run(name+" "+outage, func(t *testing.T) {
				w := newWorld(t)
				w.neighbour(name).SetMode(mode)
				w.publishedBooks("b", 100)
				w.start()
				ratchettest.Until(t, "the engine says so", func() bool {
					return w.log.has("neighbour is down") || mode == ratchettest.Failing && w.log.has("will be tried again")
				})

				w.publishedBooks("during", 100)
				if markers, err := w.liveMarkers(); err != nil || len(markers) > 0 {
					t.Errorf("%d records are marked as synced (%v)", len(markers), err)
				}
				w.neighbour(name).SetMode(ratchettest.Healthy)
				w.drain()
				w.awaitNotes(notes.Dead)
				w.awaitNotes(notes.Waiting)
			})
		}
	}
}

func TestSlowNeighbourIsNotFlooded(t *testing.T) {
	t.Parallel()
	const records, each = 300, 20 * time.Millisecond // the last of a flood would wait longer than the timeout
	for _, name := range []string{"index", "access", "directory"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			slow := w.neighbour(name)
			slow.SetDelay(each)
			w.publishedBooks("b", records)
			engine := w.start()
			w.drain()
			engine.stop()
			if got := slow.Received(); got != records {
				t.Errorf("it got %d messages for %d records", got, records)
			}
			if peak := slow.PeakQueue(); peak > records/2 {
				t.Errorf("%d messages queued for it at once", peak)
			}
		})
	}
}

func refusing(prefix string) func(ratchettest.Message) bool {
	return func(m ratchettest.Message) bool { return strings.HasPrefix(keyOf(m), prefix) }
}

func TestOneRefusedRecordWaitsAlone(t *testing.T) {
	w := newWorld(t)
	var tries atomic.Int64
	w.index.Refuse(func(m ratchettest.Message) bool { return keyOf(m) == "book.refused" && tries.Add(1) > 0 })
	began := time.Now()
	w.start()
	w.putBooks(book{}, "refused")
	for round := int64(1); round <= 6; round++ {
		ratchettest.Until(t, "it is tried again", func() bool { return tries.Load() >= round })
		id := fmt.Sprint("good", round)
		w.putBooks(book{}, id)
		w.arrive("book." + id)
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("six tries in %s is no backoff", took)
	}
	ratchettest.Eventually(t, w.acknowledged)
	w.awaitNotes(notes.Waiting, "book.refused")
	w.awaitNotes(notes.Dead)
	if w.log.has("neighbour is down") {
		t.Error("one record's failures marked the neighbour as down")
	}

	w.index.Refuse(nil)
	w.converge()
	w.awaitNotes(notes.Waiting)
}

func TestThousandsOfRefusedRecordsHoldUpNoOthers(t *testing.T) {
	w := newWorld(t)
	w.index.Refuse(refusing("book.refused"))
	w.putBooks(book{}, series("refused", 300)...)
	w.putBooks(book{}, "behind")
	w.start()
	w.arrive("book.behind")

	w.putBooks(book{}, series("refused-later", 3000)...)
	w.putBooks(book{}, "further-behind")
	w.arrive("book.further-behind")
	if w.log.has("neighbour is down") {
		t.Error("a sink that answers was taken for down")
	}
	w.awaitNotes(notes.Dead)

	w.index.Refuse(nil)
	w.drain()
}

// A sink that times out, or that only stores a message, may apply it after the next one.
func TestNewestIsSentAgainAfterAnUncertainSend(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]string{"timed out": "", "only stored": queued} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.index.SetMode(ratchettest.Absent)
			conn := w.js.Conn()
			index := ratchettest.NewSink(t, conn, "applied.>")
			w.index = index
			apply := func(m *nats.Msg) {
				subject := "applied." + strings.TrimPrefix(m.Subject, "index.")
				_ = conn.PublishMsg(&nats.Msg{Subject: subject, Reply: m.Reply, Data: m.Data}) // a loss fails the test below
			}
			stuck := make(chan *nats.Msg, 1)
			var late *nats.Msg
			_, err := conn.Subscribe("index.>", func(m *nats.Msg) {
				switch {
				case strings.HasPrefix(string(m.Data), "1 ") && late == nil:
					late = &nats.Msg{Subject: m.Subject, Data: m.Data}
					if reply != "" {
						_ = m.Respond([]byte(reply))
					}
					stuck <- m
				case strings.HasPrefix(string(m.Data), "2 ") && late != nil && late.Data != nil:
					apply(m)
					apply(late)
					late.Data = nil
				default:
					apply(m)
				}
			})
			w.must(err)
			w.must(conn.Flush())

			w.start()
			w.putBooks(book{Note: "old"}, "b")
			ratchettest.Until(t, "the first edition is stuck in the sink", func() bool { return len(stuck) > 0 })
			w.putBooks(book{Note: "new"}, "b")
			ratchettest.Until(t, "the first edition lands on top of the second", func() bool {
				return strings.Contains(strings.Join(history(index, "book.b"), "|"), "note=new|1 ")
			})
			w.converge()
		})
	}
}

func TestDeleteAfterAHalfConfirmedCreate(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]ratchettest.Mode{"refused": ratchettest.Failing, "confirmation lost": ratchettest.Unheard} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start()
			// After this the marker says "!del", which on its own would mean that a delete can be skipped.
			w.putBooks(book{}, "b")
			w.drain()
			w.remove("book.b", "DEL")
			w.drain()

			w.access.SetMode(mode)
			before := w.access.Received()
			w.putBooks(book{}, "b")
			ratchettest.Until(t, "only one sink has confirmed", func() bool {
				return held(w.index)["book.b"] != "" && w.access.Received() > before
			})
			w.remove("book.b", "DEL")
			w.access.SetMode(ratchettest.Healthy)
			w.drain()
		})
	}
}
