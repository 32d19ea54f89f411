package proof

import (
	"fmt"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestInstancesNeverSendAnOlderVersionAfterANewer(t *testing.T) {
	t.Parallel()
	for _, history := range []uint8{1, 20} {
		t.Run(fmt.Sprint("history ", history), func(t *testing.T) {
			t.Parallel()
			server := ratchettest.NewServer(t)
			w := newWorldOn(t, server, server, history)
			distant := w.start()
			distant.SetLatency(20 * time.Millisecond)
			w.awaitReady(w.start(), w.start(), distant)
			w.putShelf("s", shelf{})
			for range 30 {
				w.putBooks(book{Shelf: "s"}, series("b", 40)...)
			}
			w.drain()
			w.neverBackwards()
		})
	}
}

func TestKilledInstancesLoseNothing(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	w := newWorldOn(t, server, server, 1)
	w.putShelf("s", shelf{})
	for round := range 6 {
		proxy := server.Proxy()
		cut := proxy.CutAfter(1+round*7, ratchettest.Published("index."))
		victim := w.startBehind(proxy, withShortLease)
		w.putBooks(book{Shelf: "s"}, series("b", 100)...)
		w.await("the victim is in the middle of sending", cut)
		victim.kill()
	}
	w.start(withShortLease)
	w.drain()
}

// With history 1, a newer revision withdraws the dead instance's message, so only its ticket tells of its claim.
func TestClaimsOfADeadInstanceAreFoundWithoutRedelivery(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	w := newWorldOn(t, server, server, 1)
	victim := w.start(withShortLease)
	cut := victim.CutAfter(1, ratchettest.Published("index."))
	w.putBooks(book{}, "b")
	w.await("it has sent", cut)
	victim.kill()
	w.remove("book.b", "DEL")
	w.start(withShortLease)
	w.drain()
}

func TestThawedInstanceRepairsWhatItSentLate(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*world){
		"update": func(w *world) { w.putBooks(book{Note: "new"}, "b") },
		"delete": func(w *world) { w.remove("book.b", "DEL") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			frozen := w.start(withShortLease)
			late := frozen.Hold(ratchettest.Published("index."))
			w.putBooks(book{Note: "old"}, "b")
			w.awaitCaught("its send is on the way", late)
			frozen.Freeze()

			w.start(withShortLease)
			change(w)
			ratchettest.Until(t, "the other instance has taken over", func() bool { return len(history(w.index, "book.b")) > 0 })
			w.drain()

			before := len(history(w.index, "book.b"))
			late.Release()
			frozen.Restore()
			ratchettest.Until(t, "the old edition has landed", func() bool { return len(history(w.index, "book.b")) > before })
			w.drain()
		})
	}
}

func TestInstanceThatWasCutOffRejoins(t *testing.T) {
	w := newWorld(t)
	cutOff, other := w.start(withShortLease), w.start(withShortLease)
	w.awaitReady(cutOff, other)
	cut := cutOff.CutAfter(5, ratchettest.Published("index."))
	ratchettest.Until(t, "it is cut off while sending", func() bool {
		w.putBooks(book{}, series("b", 50)...)
		return queue.Closed(cut)
	})
	ratchettest.Until(t, "it is unready", func() bool { return cutOff.Ready() != nil })
	w.putBooks(book{Note: "while cut off"}, series("b", 50)...)
	w.drain()

	cutOff.Restore()
	w.awaitReady(cutOff)
	other.stop()
	w.putBooks(book{Note: "afterwards"}, series("b", 25)...)
	w.drain()
}

func TestCleanStopSendsNothingTwiceAndLeavesNothingToTimeOut(t *testing.T) {
	w := newWorld(t)
	const records = 1500
	// Anything left to a lease or an ack wait would outlast the test.
	patient := func(cfg *ratchet.Config) { cfg.Lease = 10 * time.Minute }
	w.index.SetDelay(time.Millisecond)
	w.putShelf("s", shelf{})
	engine := w.start(patient)
	w.drain()
	for round := range 3 {
		before := w.index.Received()
		w.putBooks(book{Shelf: "s"}, series(fmt.Sprint("b", round, "-"), records/3)...)
		ratchettest.Until(t, "it is at work", func() bool { return w.index.Received() > before })
		engine.stop()
		ratchettest.Eventually(t, func() error {
			info, err := w.consumer()
			if err == nil && info.NumAckPending > 0 {
				err = fmt.Errorf("the stop left %d events unacknowledged", info.NumAckPending)
			}
			return err
		})
		engine = w.start(patient)
	}
	w.drain()
	engine.stop()
	if index, access := w.index.Received(), w.access.Received(); index != records+1 || access != records+1 {
		t.Errorf("%d index and %d access messages for %d records", index, access, records+1)
	}
}

func TestCleanStopDuringAnOutageHandsItsWorkOn(t *testing.T) {
	w := newWorld(t)
	patient := func(cfg *ratchet.Config) { cfg.Lease = 10 * time.Minute }
	w.index.SetMode(ratchettest.Absent)
	w.putBooks(book{}, series("b", 500)...)
	engine := w.start(patient)
	ratchettest.Until(t, "the engine says that it is down", func() bool { return w.log.has("neighbour is down") })
	engine.stop()
	w.index.SetMode(ratchettest.Healthy)
	w.start(patient)
	w.drain()
}
