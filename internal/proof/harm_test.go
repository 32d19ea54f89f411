package proof

// These tests hold the audit to its rules for doing no harm.

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func (d deployed) vanished(t *testing.T, count uint64) {
	t.Helper()
	d.status(t, func(status ops.Status) bool { return status.Audit.Vanished == count })
}

func TestAPassOverRecordsInStepSendsAndWritesNothing(t *testing.T) {
	s, app, _ := stocked(t, version{document: func(_ context.Context, b *ratchet.Builder, text string) (string, error) {
		if !b.Created() {
			return "updated", nil
		}
		return text, nil
	}})
	before := s.sent()
	app.stop()
	proxy := s.server.Proxy()
	claims := proxy.Hold(ratchettest.Published(statePrefix + "record."))
	again := s.declareOn(proxy.Connect(), version{document: func(_ context.Context, b *ratchet.Builder, text string) (string, error) {
		return map[bool]string{true: text, false: "updated"}[b.Created()], nil
	}})
	ratchettest.Run(t, again.engine.Run)
	if pass := s.awaitPass(); s.sent() != before || claims.Caught() > 0 || pass.Done != 21 || len(pass.Mended) > 0 {
		t.Errorf("%d changes were sent and %d states written, in the pass %+v", s.sent()-before, claims.Caught(), pass)
	}
}

func TestAMassRemovalWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	deleting := version{document: func(context.Context, *ratchet.Builder, string) (string, error) { return "", ratchet.ErrDeleted }}
	silent := version{document: func(context.Context, *ratchet.Builder, string) (string, error) { return "", nil }}
	for name, accident := range map[string]struct {
		damage   func(*shop)
		next     version
		vanished uint64
	}{
		"a purged bucket":             {func(s *shop) { s.must(s.purge(s.t.Context(), sourceStream)) }, version{}, 1101},
		"a parent that takes all":     {func(s *shop) { s.expire("seller.s") }, version{}, 1101},
		"a deploy that deletes":       {func(*shop) {}, deleting, 1100},
		"a deploy that sends nothing": {func(*shop) {}, silent, 1100},
	} {
		t.Run(name, func(t *testing.T) {
			s, items := newShop(t), series("item.i", 1100)
			put(s, seller{}, "seller.s")
			put(s, item{Seller: "s", Text: "t"}, items...)
			app := s.run(version{config: patient})
			s.holds(s.both(), "t", items...)
			app.stop()
			accident.damage(s)
			accident.next.config = patient
			app = s.run(accident.next)
			s.awaitPass()
			app.vanished(t, accident.vanished)
			s.awaitPass()
			s.must(s.both().differ("t", items...))

			if err := app.ConfirmVanished(t.Context(), accident.vanished-1); err == nil {
				t.Error("more were removed than the operator was told of")
			}
			s.must(app.ConfirmVanished(t.Context(), accident.vanished))
			s.holds(stores{s.search}, "", items...)
			app.vanished(t, 0)
		})
	}
}

func TestWhatIsHeldStaysHeldWhileTheBucketIsRefilled(t *testing.T) {
	s, items := newShop(t), series("item.i", 1100)
	put(s, item{Text: "t"}, items...)
	app := s.run(version{config: patient})
	s.holds(s.both(), "t", items...)
	s.must(s.purge(t.Context(), sourceStream))
	s.awaitPass()
	app.vanished(t, 1100)
	put(s, item{Text: "back"}, items[:1090]...)
	s.holds(s.both(), "back", items[:1090]...)
	s.awaitPass()
	app.vanished(t, 10)
	s.must(s.both().differ("t", items[1090:]...))
	var listed []string
	_, err := app.Vanished(t.Context(), func(r ops.Removal) bool { listed = append(listed, r.Key+" "+r.Reason); return true })
	if s.must(err); len(listed) != 10 || !strings.HasSuffix(listed[0], " key gone") {
		t.Errorf("it lists %q", listed)
	}

	put(s, item{Text: "back"}, items[1090]) // between the pass and the operator's answer
	s.must(app.ConfirmVanished(t.Context(), 10))
	s.holds(s.both(), "", items[1091:]...)
	s.holds(s.both(), "back", items[1090])
}

func TestKeysOfABucketWithATTLAreRemovedAtAnyCount(t *testing.T) {
	s, items := newShop(t), series("item.i", 1100)
	_, err := s.js.UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: sourceBucket, History: 20, TTL: time.Hour})
	s.must(err)
	put(s, item{Text: "t"}, items...)
	s.run(version{config: patient})
	s.holds(s.both(), "t", items...)
	s.must(s.purge(t.Context(), sourceStream))
	s.awaitPass()
	s.holds(s.both(), "", items...)
}

func TestWhatARecreatedBucketLacksIsHeldAtAnyCount(t *testing.T) {
	s, app, items := stocked(t, version{})
	s.must(s.js.DeleteKeyValue(t.Context(), sourceBucket))
	s.server.Bucket(sourceBucket, 1)
	put(s, seller{}, "seller.s")
	app.vanished(t, 20)
	s.must(s.both().differ("t secret", items...))

	// A revocation is never held, though these can no longer be built.
	put(s, seller{Private: true}, "seller.s")
	s.holds(s.both(), "", items...)
}

func TestALookupsValueThatIsGoneIsHeldAtAnyCount(t *testing.T) {
	s := newShop(t)
	app := s.run(version{})
	put(s, item{Text: "t", Region: "n"}, "item.i")
	s.holds(s.both(), "t north", "item.i")
	app.stop()
	s.setRegion("n", "")
	app = s.run(version{})
	app.vanished(t, 1)
	_, err := app.Resync(t.Context(), ops.ResyncOptions{})
	s.must(err)
	s.awaitPass()
	s.must(s.both().differ("t north", "item.i"))
	s.must(app.ConfirmVanished(t.Context(), 1))
	s.holds(s.both(), "", "item.i")
	app.waits(t, map[string]uint64{"needs regions:n": 1})
}

func TestOnlyARecordThatWasMissedCountsAsCreated(t *testing.T) {
	t.Parallel()
	for _, markers := range []string{"", markerBucket} {
		t.Run("markers "+markers, func(t *testing.T) {
			s := newShop(t)
			v := version{
				config: func(config *ratchet.Config) { config.Markers = markers },
				document: func(_ context.Context, b *ratchet.Builder, _ string) (string, error) {
					return fmt.Sprint("created=", b.Created()), nil
				},
			}
			put(s, item{}, "item.synced")
			app := s.run(v)
			s.holds(s.both(), "created=true", "item.synced")
			app.stop()

			v.extra = newStore("invites", single)
			app = s.run(v)
			s.holds(stores{v.extra}, "created=false", "item.synced")
			app.stop()

			s.must(s.js.DeleteStream(t.Context(), stateStream))
			app = s.run(v)
			s.holds(s.both(), "created=false", "item.synced")
			app.stop()

			put(s, item{}, "item.missed")
			s.must(s.steal(t.Context()))
			s.run(v)
			s.holds(s.both(), "created=true", "item.missed")
			if first := v.extra.changes("item.synced")[0]; string(first.Messages[0].Data) != "created=false" {
				t.Error("a sink that was added was told of a creation")
			}
		})
	}
}

func TestRecordsAreNotFlippedBetweenBuilds(t *testing.T) {
	s, old, items := stocked(t, version{})
	extra := newStore("extra", batched)
	s.run(version{document: shouting, extra: extra})
	s.holds(stores{extra}, "T SECRET", items...)
	s.awaitPass()
	before := s.sent()
	s.awaitPass()
	s.awaitPass()
	if again := s.sent() - before; again > 0 {
		t.Errorf("%d changes were sent while two builds ran", again)
	}
	old.stop()
	s.holds(s.both(), "T SECRET", items...)
}

func TestABuildThatGivesOtherBytesEachTimeIsNamedOnceAndLeftAlone(t *testing.T) {
	s := newShop(t)
	var builds atomic.Int64
	s.run(version{document: func(context.Context, *ratchet.Builder, string) (string, error) { return fmt.Sprint(builds.Add(1)), nil }})
	put(s, item{}, series("item.i", 5)...)
	const warning = "Build gives other bytes each time"
	ratchettest.Until(t, "the log names it", func() bool { s.awaitPass(); return s.log.has(warning) })
	s.awaitPass()
	before := s.sent()
	s.awaitPass()
	s.awaitPass()
	if again, warnings := s.sent()-before, strings.Count(s.log.String(), warning); again > 0 || before > 20 || warnings != 1 {
		t.Errorf("%d changes were sent and then %d more, with %d warnings", before, again, warnings)
	}
}

func TestASinkCapsTheAuditButNotItsRevocations(t *testing.T) {
	s, app, items := stocked(t, version{})
	plain := series("item.plain", 500)
	put(s, item{Text: "t"}, plain...)
	put(s, item{Seller: "s", Text: "t", Secret: "secret"}, items...) // after the others, in the source and the state
	s.holds(s.both(), "t", plain...)
	app.stop()
	put(s, seller{Private: true}, "seller.s")
	s.must(s.js.DeleteStream(t.Context(), stateStream))
	before, began := len(s.search.changes("")), time.Now()
	s.run(version{auditRate: 5})
	s.holds(s.both(), "t", items...)
	ratchettest.Until(t, "the rest goes on", func() bool { return len(s.search.changes(""))-before > len(items)+12 })
	if sent, allowed := len(s.search.changes(""))-before, len(items)+1+10+5*int(time.Since(began).Seconds()+1); sent > allowed {
		t.Errorf("%d changes were sent where the cap allows %d", sent, allowed)
	}
}

func TestAPassGoesOnAfterARestart(t *testing.T) {
	s, items := newShop(t), series("item.i", 200)
	put(s, item{Text: "t"}, items...)
	app := s.run(version{config: patient})
	s.holds(s.both(), "t", items...)
	before := s.sent()
	resync, err := app.Resync(t.Context(), ops.ResyncOptions{Rate: 50})
	s.must(err)
	ratchettest.Until(t, "it is under way", func() bool { return s.sent() > before+50 })
	app.stop()
	app = s.run(version{config: patient})
	if done, err := app.AwaitResync(t.Context(), resync.ID, nil); err != nil || !done.Finished || s.sent()-before != 2*len(items) {
		t.Errorf("%d changes were sent for %d records: %+v, %v", s.sent()-before, len(items), done, err)
	}
}

func TestAStateThatIsOwedIsNotCollected(t *testing.T) {
	s, _, items := stocked(t, version{})
	s.feed.setTrouble(refuseConnections)
	s.remove(items[0], "DEL")
	s.holds(stores{s.search}, "", items[0])
	s.expire(items[0])
	for began := time.Now(); time.Since(began) < 3*shortSettle+shortLease; { // long enough for one that is not
		s.awaitPass()
	}
	s.feed.setTrouble(nil)
	s.holds(s.both(), "", items[0])
}
