package proof

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

func (w *world) awaitCaught(what string, gate *ratchettest.Gate) {
	w.t.Helper()
	ratchettest.Until(w.t, what, func() bool { return gate.Caught() > 0 })
}

// awaitNoPulls waits until a frozen instance can be given no more events.
func (w *world) awaitNoPulls() {
	w.t.Helper()
	ratchettest.Until(w.t, "its pull has expired", func() bool {
		info, err := w.consumer()
		return err == nil && info.NumWaiting == 0
	})
}

// sighting returns a channel that is closed when a matching frame has passed the proxy.
func sighting(proxy *ratchettest.Proxy, match ratchettest.Match) <-chan struct{} {
	seen := make(chan struct{})
	proxy.Hold(func(f ratchettest.Frame) bool {
		if !queue.Closed(seen) && match(f) {
			close(seen)
		}
		return false
	})
	return seen
}

func TestParentChangesBetweenAChildsLookAndItsEdge(t *testing.T) {
	t.Parallel()
	public := func(w *world) { w.putShelf("s", shelf{}) }
	for name, race := range map[string]struct{ before, between func(*world) }{
		"it arrives":       {func(*world) {}, public},
		"it turns private": {public, func(w *world) { w.putShelf("s", shelf{Private: true}) }},
		"it is deleted":    {public, func(w *world) { w.remove("shelf.s", "DEL") }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			engine := w.start()
			race.before(w)
			ratchettest.Eventually(t, w.quiet)

			edge := engine.Hold(ratchettest.Published(statePrefix + "edge."))
			w.putBooks(book{Shelf: "s", Note: "n"}, "b")
			w.awaitCaught("the child has looked", edge)
			race.between(w)
			w.arrive("shelf.s")
			ratchettest.Until(t, "the parent is committed, having found no child", func() bool {
				info, err := w.consumer()
				return err == nil && info.NumAckPending <= 1
			})
			edge.Release()
			w.drain()
			if sent := history(w.index, "book.b"); len(sent) > 0 && sent[0] != w.wanted()["book.b"] && sent[0] != gone {
				t.Errorf("the child was sent from its old look, as %q", sent[0])
			}
		})
	}
}

// One instance pauses, for less than its lease, after a step of the first revision. Another gets the second.
func TestPausedInstanceIsNotOvertaken(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"after its ticket": "ticket.", "after its claim": "record."} {
		for _, known := range []bool{false, true} {
			t.Run(name+map[bool]string{false: " on a new record", true: " on a known one"}[known], func(t *testing.T) {
				w := newWorld(t)
				patient := func(cfg *ratchet.Config) { cfg.Lease = 30 * time.Second }
				slow := w.start(patient)
				if known {
					w.putBooks(book{}, "b")
				}
				ratchettest.Eventually(t, w.quiet)
				paused := slow.FreezeAfter(1, ratchettest.Published(statePrefix+step))
				w.putBooks(book{Note: "old"}, "b")
				w.await("it pauses", paused)
				w.awaitNoPulls()

				proxy := w.server.Proxy()
				dealtWith := sighting(proxy, isAck)
				w.startBehind(proxy, patient)
				w.putBooks(book{Note: "new"}, "b")
				w.await("the other instance has sent the second revision, or put it off", dealtWith)
				slow.Restore()
				ratchettest.Eventually(t, w.acknowledged)
				w.neverBackwards()
				w.drain()
			})
		}
	}
}

// A claim whose ticket is not stored looks committed, and another instance would overtake it.
func TestTicketGoesOutBeforeItsClaims(t *testing.T) {
	w := newWorld(t)
	proxy := w.server.Proxy()
	opened := map[string]bool{}
	var early atomic.Int64
	proxy.Hold(func(f ratchettest.Frame) bool {
		var claim struct{ Ticket string }
		if id, ok := strings.CutPrefix(f.Subject, statePrefix+"ticket."); ok {
			opened[id] = true
		} else if ratchettest.Published(statePrefix+"record.")(f) && (json.Unmarshal(f.Data, &claim) != nil || !opened[claim.Ticket]) {
			early.Add(1)
		}
		return false
	})
	w.startBehind(proxy)
	for i, id := range series("b", 200) {
		w.putBooks(book{}, id)
		ratchettest.Until(t, "it is sent", func() bool { return w.index.Received() > i })
	}
	if early.Load() > 0 {
		t.Errorf("%d of 200 claims went out before their tickets", early.Load())
	}
}

func TestOwnerThawsWhileItsTicketIsBeingTakenOver(t *testing.T) {
	w := newWorld(t)
	owner := w.start(withShortLease)
	late := owner.Hold(ratchettest.Published("index."))
	w.putBooks(book{Note: "old"}, "b")
	w.awaitCaught("its send is on the way", late)
	owner.Freeze()
	w.awaitNoPulls()

	proxy := w.server.Proxy()
	revocation := proxy.Hold(ratchettest.Published("$JS.API.STREAM.MSG.DELETE."))
	w.startBehind(proxy, withShortLease)
	w.putBooks(book{Note: "new"}, "b")
	ratchettest.Until(t, "the takeover lacks only its last step", func() bool { return w.log.has("took over") && revocation.Caught() > 0 })
	late.Release()
	owner.Restore()
	ratchettest.Until(t, "the old edition has landed", func() bool {
		return strings.Contains(strings.Join(history(w.index, "book.b"), " "), "note=old")
	})
	revocation.Release()
	ratchettest.Eventually(t, w.quiet)
	w.neverBackwards()
}

// A leader without a quorum answers reads that lack a write, and commits that write when the quorum is back.
func TestClaimLandsAfterItWasGivenUpOn(t *testing.T) {
	w := newWorld(t)
	engine := w.start(withShortLease)
	w.awaitReady(engine)
	claim := engine.Hold(ratchettest.Published(statePrefix + "record."))
	job := engine.Hold(ratchettest.Published(jobsPrefix + "sync.asks."))
	w.putBooks(book{}, "b")
	w.awaitCaught("its claim is on the way", claim)
	heartbeats := engine.Hold(ratchettest.Published(statePrefix + "instance."))
	w.awaitCaught("it gives the claim up", job)

	claim.Release()
	job.Release()
	heartbeats.Release()
	w.drain()
}

// Its sends may leave drift, but what it stores must not stop the parent's children from syncing.
func TestThawedInstanceDoesNotPutBackAnOldShare(t *testing.T) {
	w := newWorld(t)
	owner := w.start(withShortLease)
	share := owner.Hold(ratchettest.Published(statePrefix + "share."))
	w.putShelf("s", shelf{})
	w.awaitCaught("its share is on the way", share)
	owner.Freeze()
	w.awaitNoPulls()
	other := w.start(withShortLease)
	w.putShelf("s", shelf{Private: true})
	ratchettest.Eventually(t, w.quiet)
	other.stop()

	// It dies before it can ask for a repair.
	repair := owner.Hold(ratchettest.Published(jobsPrefix + "sync.asks."))
	share.Release()
	owner.Restore()
	w.awaitCaught("it has noticed", repair)
	owner.kill()

	w.start(withShortLease)
	w.putBooks(book{Shelf: "s", Note: "n"}, "b")
	w.arrive("book.b")
}
