package proof

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func refuseConnections(context.Context, ratchet.Change) error { return syscall.ECONNREFUSED }

func patient(config *ratchet.Config) { config.Lease = 10 * time.Second }

func TestASinkInTroubleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*ratchettest.Sink){
		"absent":  func(s *ratchettest.Sink) { s.SetMode(ratchettest.Absent) },
		"silent":  func(s *ratchettest.Sink) { s.SetMode(ratchettest.Silent) },
		"failing": func(s *ratchettest.Sink) { s.SetMode(ratchettest.Failing) },
		"slow":    func(s *ratchettest.Sink) { s.SetDelay(100 * time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start()
			w.putShelf("s", shelf{})
			w.putBooks(book{Shelf: "s", Note: "secret"}, "deleted", "hidden")
			w.drain()

			trouble(w.index)
			w.putBooks(book{}, series("b", 4500)...) // more than an instance holds at once
			w.remove("book.deleted", "DEL")
			w.putShelf("s", shelf{Private: true})
			ratchettest.Eventually(t, func() error {
				return errors.Join(differences("the access store", held(w.access), w.wanted()), w.acknowledged())
			})
			before := w.access.Received()
			w.index.SetMode(ratchettest.Healthy)
			w.index.SetDelay(0)
			w.drain()
			if again := w.access.Received() - before; again > 0 {
				t.Errorf("the healthy sink got %d messages while the other caught up", again)
			}
		})
	}
}

func TestRemovalsRevocationsAndFreshChangesOvertakeABacklog(t *testing.T) {
	s := newShop(t)
	app := s.run(version{config: patient})
	put(s, seller{}, "seller.s")
	put(s, item{Seller: "s", Text: "t", Secret: "secret"}, "item.deleted", "item.hidden")
	s.holds(s.both(), "t secret", "item.deleted", "item.hidden")

	s.feed.setTrouble(refuseConnections)
	backlog := series("item.b", 2000)
	put(s, item{Text: "old"}, backlog...)
	s.holds(stores{s.search}, "old", backlog...)
	s.remove("item.deleted", "DEL")
	put(s, seller{Private: true}, "seller.s")
	s.holds(stores{s.search}, "t", "item.hidden")
	status := app.status(t, func(status ops.Status) bool { return status.Sinks[1].Owed >= 2003 && status.Neighbours[1].Down })
	if status.Sinks[0].Owed != 0 || status.Waiting.Total != 0 {
		t.Errorf("got %+v", status)
	}
	e, err := app.Explain(t.Context(), "item.b7")
	if err != nil || len(e.Sinks) != 2 || e.Sinks[0].Standing != "in step" || e.Sinks[1].Standing != "owed" || len(e.Messages) != 1 {
		t.Errorf("got %+v, %v", e, err)
	}

	turns := make(chan struct{}, 1)
	s.feed.setTrouble(func(context.Context, ratchet.Change) error { // one at a time, 20 a second
		turns <- struct{}{}
		time.Sleep(50 * time.Millisecond)
		<-turns
		return nil
	})
	s.holds(stores{s.feed}, "", "item.deleted")
	s.holds(stores{s.feed}, "t", "item.hidden")
	put(s, item{Text: "fresh"}, "item.fresh")
	s.holds(stores{s.feed}, "fresh", "item.fresh")
	if sent := len(s.feed.changes("")); sent > 1000 {
		t.Errorf("they came after %d other changes", sent)
	}
	s.feed.setTrouble(nil)
	s.holds(s.both(), "old", backlog...)
	app.status(t, func(status ops.Status) bool { return status.Sinks[1].Owed == 0 })
}

func TestASinkThatHasYetToAnswerKeepsNoRecordFromTheOthers(t *testing.T) {
	s := newShop(t)
	s.run(version{config: patient})
	answer := make(chan struct{})
	var calls atomic.Int64
	s.feed.setTrouble(func(context.Context, ratchet.Change) error {
		calls.Add(1)
		<-answer
		return nil
	})
	put(s, item{Text: "one"}, "item.edited", "item.same")
	s.holds(stores{s.search}, "one", "item.edited", "item.same")
	put(s, item{Text: "two"}, "item.edited")
	s.holds(stores{s.search}, "two", "item.edited")
	if calls.Load() != 2 {
		t.Errorf("the silent sink was called %d times, and so has two versions of a record in flight", calls.Load())
	}
	close(answer)
	s.holds(s.both(), "two", "item.edited")
	s.awaitPass()
	if sent := len(s.feed.changes("item.same")); sent != 1 {
		t.Errorf("a late answer was not believed: the record was sent %d times", sent)
	}
}

func TestALookupInTroubleHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	s := newShop(t)
	answer := make(chan struct{})
	s.run(version{config: patient, lookup: func(string) error { <-answer; return nil }})
	needy := series("item.needy", 4500)
	put(s, item{Text: "t", Region: "n"}, needy...)
	put(s, item{Text: "t"}, "item.free")
	s.holds(s.both(), "t", "item.free")
	close(answer)
	s.holds(s.both(), "t north", needy...)
}

func TestWhatMustBeRevokedGoesWhateverBlocksItsBuild(t *testing.T) {
	t.Parallel()
	failure := errors.New("error: the mapper has a bad day")
	for name, block := range map[string]func(broken *atomic.Bool) version{
		"a lookup fails": func(broken *atomic.Bool) version {
			return version{lookup: func(string) error { return map[bool]error{true: failure}[broken.Load()] }}
		},
		"Build fails": func(broken *atomic.Bool) version {
			return version{document: func(_ context.Context, _ *ratchet.Builder, text string) (string, error) {
				return text, map[bool]error{true: failure}[broken.Load()]
			}}
		},
		"Build hangs": func(broken *atomic.Bool) version {
			return version{document: func(ctx context.Context, _ *ratchet.Builder, text string) (string, error) {
				for broken.Load() && ctx.Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
				return text, ctx.Err()
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, broken := newShop(t), new(atomic.Bool)
			app := s.run(block(broken))
			put(s, seller{}, "seller.turns", "seller.stays")
			put(s, item{Seller: "turns", Text: "t", Secret: "secret"}, "item.revoked")
			put(s, item{Seller: "stays", Text: "t", Secret: "secret"}, "item.kept")
			s.holds(s.both(), "t secret", "item.revoked", "item.kept")

			broken.Store(true)
			put(s, item{Seller: "turns", Text: "t", Secret: "secret", Region: "n"}, "item.revoked")
			put(s, item{Seller: "stays", Text: "t", Secret: "secret", Region: "n"}, "item.kept")
			app.status(t, func(status ops.Status) bool { return status.Waiting.Total == 2 })
			put(s, seller{Name: "renamed"}, "seller.stays")
			put(s, seller{Private: true}, "seller.turns")
			s.holds(s.both(), "", "item.revoked")

			broken.Store(false)
			s.holds(s.both(), "t north", "item.revoked")
			s.holds(s.both(), "t secret north", "item.kept")
			if slices.ContainsFunc(s.search.changes("item.kept"), func(c ratchet.Change) bool { return c.Removed }) {
				t.Error("a record that nothing revokes was removed")
			}
		})
	}
}

// The record is built without its secret while the sink is down, and can no longer be built when the sink is back.
func TestARevocationThatIsOwedOutlivesALookup(t *testing.T) {
	s, broken := newShop(t), new(atomic.Bool)
	v := version{lookup: func(string) error { return map[bool]error{true: syscall.ECONNREFUSED}[broken.Load()] }}
	app := s.run(v)
	put(s, seller{}, "seller.s")
	put(s, item{Seller: "s", Text: "t", Secret: "secret", Region: "n"}, "item.i")
	s.holds(s.both(), "t secret north", "item.i")
	s.feed.setTrouble(refuseConnections)
	put(s, seller{Private: true}, "seller.s")
	s.holds(stores{s.search}, "t north", "item.i")
	app.stop()

	broken.Store(true)
	s.feed.setTrouble(nil)
	s.run(v)
	s.holds(stores{s.feed}, "", "item.i")
	broken.Store(false)
	s.holds(s.both(), "t north", "item.i")
}

func TestAWriteThatFailedAndLandsLateIsPutRight(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{context.DeadlineExceeded, syscall.ECONNRESET, errGateway} {
		for _, then := range []string{"two", ""} {
			t.Run(failure.Error()+" then "+then, func(t *testing.T) {
				s := newShop(t)
				s.run(version{config: func(config *ratchet.Config) { config.Settle = 3 * time.Second }})
				late := make(chan func(), 2)
				for _, store := range s.both() {
					var failed atomic.Bool
					store.setTrouble(func(_ context.Context, c ratchet.Change) error {
						if failed.Swap(true) {
							return nil
						}
						late <- func() { _ = store.apply(c) } // it has no versions to refuse it by
						return failure
					})
				}
				put(s, item{Text: "one"}, "item.i")
				s.holds(s.both(), "one", "item.i")
				if then == "" {
					s.remove("item.i", "DEL")
				} else {
					put(s, item{Text: then}, "item.i")
				}
				s.holds(s.both(), then, "item.i")
				(<-late)()
				(<-late)()
				s.holds(s.both(), then, "item.i")
			})
		}
	}
}
