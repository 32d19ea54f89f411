package proof

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
)

func TestConsumerDeleted(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.putShelf("s", shelf{})
	w.putBooks(book{Shelf: "s"}, series("b", 100)...)
	w.drain()

	w.must(w.js.DeleteConsumer(t.Context(), sourceStream, program))
	w.putBooks(book{Shelf: "s", Note: "new"}, series("b", 50)...)
	w.remove("book.b99", "DEL")
	w.drain()
	w.neverBackwards()
}

func TestSourceBucketRecreated(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{true, false} {
		t.Run(map[bool]string{true: "while running", false: "while stopped"}[running], func(t *testing.T) {
			w := newWorld(t)
			engine := w.start()
			w.putBooks(book{}, series("b", 50)...)
			w.putShelf("s", shelf{})
			w.putBooks(book{Shelf: "s", Note: "secret"}, "b0", "b1")
			w.drain()
			if !running {
				engine.stop()
			}

			w.must(w.js.DeleteKeyValue(t.Context(), sourceBucket))
			if running {
				ratchettest.Until(t, "Ready names the bucket", func() bool {
					err := engine.Ready()
					return err != nil && strings.Contains(err.Error(), sourceBucket)
				})
			}
			w.server.Bucket(sourceBucket, 20)
			// These have lower revisions than what is stored, yet are newer. The keys left out stay live.
			w.putShelf("s", shelf{Private: true})
			w.putBooks(book{Shelf: "s", Note: "still secret"}, "b0", "b1", "b40")
			w.remove("book.b41", "DEL")
			if !running {
				engine = w.start()
			}
			w.drain()
			w.awaitReady(engine)
			w.neverBackwards()
		})
	}
}

// oldConsumer sets the consumer up as the sequential service that Ratchet replaces does each time it starts.
func (w *world) oldConsumer() jetstream.Consumer {
	w.t.Helper()
	consumer, err := w.js.CreateOrUpdateConsumer(w.t.Context(), sourceStream, jetstream.ConsumerConfig{
		Name: program, Durable: program, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckExplicitPolicy,
		FilterSubjects: []string{revision("shelf.>", nil).Subject, revision("book.>", nil).Subject},
		MaxDeliver:     3, AckWait: 30 * time.Second, MaxAckPending: 1000,
	})
	w.must(err)
	return consumer
}

// runOldService syncs this many events, and knows nothing of the engine's state.
func (w *world) runOldService(events int) {
	w.t.Helper()
	batch, err := w.oldConsumer().Fetch(events, jetstream.FetchMaxWait(time.Minute))
	w.must(err)
	for event := range batch.Messages() {
		key := strings.TrimPrefix(event.Subject(), revision("", nil).Subject)
		document, marker := w.wanted()[key], "1"
		if document == "" {
			document, marker = gone, "!del"
		}
		for _, sink := range []string{"index.", "access."} {
			_, err := w.js.Conn().Request(sink+key, []byte(document), time.Minute)
			w.must(err)
		}
		_, err := w.js.Publish(w.t.Context(), "$KV."+markerBucket+"."+key, []byte(marker))
		w.must(err)
		w.must(event.DoubleAck(w.t.Context()))
	}
	w.must(w.acknowledged())
}

func TestTakeoverFromTheOldService(t *testing.T) {
	w := newWorld(t)
	w.putShelf("s", shelf{Private: true})
	w.putBooks(book{Shelf: "s"}, "kept", "deleted")
	w.runOldService(3)

	// The engine has never seen the shelf, and no event will show it.
	w.putBooks(book{Shelf: "s", Note: "secret"}, "new")
	w.remove("book.deleted", "DEL")
	w.start()
	w.drain()
	info, err := w.consumer()
	w.must(err)
	if info.Config.MaxDeliver != -1 {
		t.Errorf("MaxDeliver is still %d", info.Config.MaxDeliver)
	}
}

func TestHandBackAndTakeOverAgain(t *testing.T) {
	w := newWorld(t)
	engine := w.start()
	w.putShelf("s", shelf{})
	w.putShelf("removed", shelf{})
	w.putBooks(book{Shelf: "s"}, "revived", "dropped")
	w.drain()
	w.remove("book.revived", "DEL")
	w.drain()
	engine.stop()

	// From here on, what the engine has stored is stale.
	w.putShelf("s", shelf{Private: true})
	w.remove("shelf.removed", "DEL")
	w.putBooks(book{Shelf: "s"}, "revived")
	w.remove("book.dropped", "DEL")
	w.runOldService(4)

	w.putBooks(book{Shelf: "s", Note: "secret"}, "new", "dropped")
	w.putBooks(book{Shelf: "removed"}, "orphan")
	w.remove("book.revived", "DEL")
	w.start()
	w.drain()
	for _, m := range w.index.Applied() {
		if strings.Contains(string(m.Data), "secret") || keyOf(m) == "book.orphan" && string(m.Data) != gone {
			t.Errorf("stale state sent %s as %q", m.Subject, m.Data)
		}
	}
}
