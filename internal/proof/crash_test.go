package proof

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

// isStep matches what an engine sends that changes anything outside it, heartbeats aside.
func isStep(f ratchettest.Frame) bool {
	if !f.ToServer || strings.HasPrefix(f.Subject, statePrefix+"instance.") || f.Subject == statePrefix+"audit" {
		return false
	}
	if strings.HasPrefix(f.Subject, "$JS.ACK.") {
		return len(f.Data) == 0
	}
	for _, prefix := range []string{"ratchet.", "$KV.", "index.", "access.", "$JS.API.STREAM.MSG.DELETE.", "$JS.API.STREAM.PURGE.", "$JS.API.STREAM.CREATE.", "$JS.API.CONSUMER.CREATE."} {
		if strings.HasPrefix(f.Subject, prefix) {
			return true
		}
	}
	return false
}

// A passage is one change, from a settled state.
type passage struct {
	before, change func(*world)
	// after checks what downstream does not show.
	after func(*world)
}

func shelvedBook(w *world) {
	w.putShelf("s", shelf{})
	w.putBooks(book{Shelf: "s", Note: "n"}, "b")
}

var passages = map[string]passage{
	"create": {
		before: func(w *world) { w.putShelf("s", shelf{}) },
		change: func(w *world) { w.putBooks(book{Shelf: "s"}, "b") },
		after:  func(w *world) { w.remove("shelf.s", "DEL") }, // its edge must be there
	},
	"update": {before: shelvedBook, change: func(w *world) { w.putBooks(book{Shelf: "s", Note: "new"}, "b") }},
	"delete": {before: shelvedBook, change: func(w *world) { w.remove("book.b", "DEL") }},
	"child waits": {
		change: func(w *world) { w.putBooks(book{Shelf: "s"}, "b") },
		after:  func(w *world) { w.putShelf("s", shelf{}) },
	},
	"parent arrives": {
		before: func(w *world) { w.putBooks(book{Shelf: "s"}, "b") },
		change: func(w *world) { w.putShelf("s", shelf{}) },
		after:  func(w *world) { w.awaitNotes(notes.Waiting) },
	},
	"parent turns private": {before: shelvedBook, change: func(w *world) { w.putShelf("s", shelf{Private: true}) }},
	"parent is deleted":    {before: shelvedBook, change: func(w *world) { w.remove("shelf.s", "DEL") }},
	"mapping is missing": {
		change: func(w *world) { w.putBooks(book{Publisher: "p"}, "b") },
		after:  func(w *world) { w.list("p") },
	},
	"mapping arrives": {
		before: func(w *world) { w.putBooks(book{Sponsor: "p"}, "b") },
		change: func(w *world) { w.list("p") },
	},
	"malformed": {
		before: shelvedBook,
		change: func(w *world) { w.write(revision("book.b", malformed)) },
		after:  func(w *world) { w.awaitLetter("b", malformed) },
	},
}

// stage brings a new world to the passage's start. It returns the one instance, with nothing left to do.
func (p passage) stage(t *testing.T) (*world, *instance) {
	server := ratchettest.NewServer(t)
	w := newWorldOn(t, server, server, 1)
	engine := w.start(withShortLease)
	w.awaitReady(engine)
	if p.before != nil {
		p.before(w)
	}
	ratchettest.Eventually(t, w.quiet)
	return w, engine
}

func TestCrashAfterEveryDurableStep(t *testing.T) {
	t.Parallel()
	for name, p := range passages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, engine := p.stage(t)
			var steps atomic.Int64
			engine.Hold(func(f ratchettest.Frame) bool { return isStep(f) && steps.Add(1) < 0 })
			p.change(w)
			ratchettest.Eventually(t, w.quiet)
			count := int(steps.Load())
			engine.stop()
			if count < 3 {
				t.Fatalf("only %d steps were recognised", count)
			}

			for step := 1; step <= count; step++ {
				t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
					t.Parallel()
					w, victim := p.stage(t)
					cut := victim.CutAfter(step, isStep)
					p.change(w)
					// Batches vary, so this run may have fewer steps than were counted.
					ratchettest.Until(t, "it crashes or is done", func() bool { return queue.Closed(cut) || w.quiet() == nil })
					victim.kill()
					w.start(withShortLease)
					w.drain()
					if p.after != nil {
						p.after(w)
						w.drain()
					}
				})
			}
		})
	}
}

func TestCrashAfterEveryStepOfTheFirstStart(t *testing.T) {
	t.Parallel()
	for step := 1; step <= 10; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			w := newWorld(t)
			w.twoEditions(5, "")
			proxy := w.server.Proxy()
			cut := proxy.CutAfter(step, isStep)
			victim := w.startBehind(proxy, withShortLease)
			w.await("it crashes", cut)
			victim.kill()
			w.start(withShortLease)
			w.drain()
		})
	}
}
