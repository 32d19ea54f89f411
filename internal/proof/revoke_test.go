package proof

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestASinkThatRefusesARevocationLosesTheRecord(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]item{
		"the revocation changes what was refused": {Seller: "s", Text: "bad", Secret: "secret"},
		"it does not": {Seller: "s", Text: "bad"},
	} {
		t.Run(name, func(t *testing.T) {
			s, app, items := stocked(t, version{})
			for _, store := range s.both() {
				store.setTrouble(func(_ context.Context, c ratchet.Change) error {
					if !c.Removed && strings.HasPrefix(string(c.Messages[0].Data), "bad") {
						return ratchet.Permanent(errors.New("no such text"))
					}
					return nil
				})
			}
			put(s, edit, items[0])
			app.status(t, func(status ops.Status) bool { return status.Dead.Total == 1 })
			s.holds(s.both(), "t secret", items[0])

			put(s, seller{Private: true}, "seller.s")
			s.holds(s.both(), "", items[0])
			app.status(t, func(status ops.Status) bool { return status.Dead.Total == 1 && status.Waiting.Total == 0 })
			put(s, item{Seller: "s", Text: "corrected", Secret: "secret"}, items[0])
			s.holds(s.both(), "corrected", items[0])
		})
	}
}

func TestAMalformedRecordWhoseStateIsLostIsStillRevoked(t *testing.T) {
	s, app, items := stocked(t, version{})
	app.stop()
	s.must(s.js.DeleteStream(t.Context(), stateStream))
	app = s.run(version{document: func(context.Context, *ratchet.Builder, string) (string, error) {
		return "", ratchet.Permanent(errors.New("no longer valid"))
	}})
	app.status(t, func(status ops.Status) bool { return status.Dead.Total == uint64(len(items)) })
	s.holds(s.both(), "t secret", items...)
	put(s, seller{Private: true}, "seller.s")
	s.holds(s.both(), "", items...)
}

func TestAParentWhoseBuildHangsStillRevokes(t *testing.T) {
	s, _, items := stocked(t, version{seller: func(ctx context.Context, record seller) error {
		if record.Private {
			<-ctx.Done()
		}
		return ctx.Err()
	}})
	put(s, seller{Private: true}, "seller.s")
	s.holds(s.both(), "t", items...)
}

func TestARecordThatTheAuditHasPutOffIsRevokedAtOnce(t *testing.T) {
	s, app, _ := stocked(t, version{})
	items := series("item.many", 300)
	put(s, item{Seller: "s", Text: "t", Secret: "secret"}, items...)
	s.holds(s.both(), "t secret", items...)
	app.stop()
	s.must(s.js.DeleteStream(t.Context(), stateStream))
	s.run(version{auditRate: 0.5})
	ratchettest.Until(t, "a pass has put most of them off", func() bool {
		ledger, err := s.ledger()
		return err == nil && ledger.Last != nil && ledger.Last.Deferred > 0
	})
	before := s.sent()
	ratchettest.Until(t, "the next has built them, and sends them at its pace", func() bool { return s.sent() > before+2 })
	put(s, seller{Private: true}, "seller.s")
	s.holds(s.both(), "t", items...)
}

func TestAResyncReachesARecordThatCannotBeBuiltAtTheTime(t *testing.T) {
	var down atomic.Bool
	s := newShop(t)
	app := s.run(version{lookup: func(string) error {
		if down.Load() {
			return errGateway
		}
		return nil
	}})
	put(s, item{Text: "t", Region: "n"}, "item.i")
	s.holds(s.both(), "t north", "item.i")
	down.Store(true)
	resync, err := app.Resync(t.Context(), ops.ResyncOptions{})
	s.must(err)
	_, err = app.AwaitResync(t.Context(), resync.ID, nil)
	s.must(err)
	before := s.sent()
	down.Store(false)
	ratchettest.Until(t, "both sinks are sent it again", func() bool { return s.sent() == before+2 })
}

func TestADeployReachesARecordWhoseBuildIsSlow(t *testing.T) {
	s := newShop(t)
	app := s.run(version{})
	put(s, item{Text: "t"}, "item.i")
	s.holds(s.both(), "t", "item.i")
	app.stop()
	s.run(version{document: func(ctx context.Context, _ *ratchet.Builder, _ string) (string, error) {
		select {
		case <-time.After(1200 * time.Millisecond):
		case <-ctx.Done():
		}
		return "slow", ctx.Err()
	}})
	s.holds(s.both(), "slow", "item.i")
}
