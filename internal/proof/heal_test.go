package proof

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// stocked returns a shop in step, with a seller and 20 items that show their secret.
func stocked(t *testing.T, v version) (*shop, deployed, []string) {
	t.Helper()
	s, items := newShop(t), series("item.i", 20)
	app := s.run(v)
	put(s, seller{}, "seller.s")
	s.holds(s.both(), "seller", "seller.s")
	put(s, item{Seller: "s", Text: "t", Secret: "secret"}, items...)
	s.holds(s.both(), "t secret", items...)
	s.awaitPass()
	return s, app, items
}

func TestLostStateIsMadeAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*shop){
		"deleted": func(s *shop) { s.must(s.js.DeleteStream(s.t.Context(), stateStream)) },
		"purged":  func(s *shop) { s.must(s.purge(s.t.Context(), stateStream)) },
	} {
		for _, running := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " while running: ", running), func(t *testing.T) {
				s, app, items := stocked(t, version{})
				if !running {
					app.stop()
				}
				lose(s)
				put(s, seller{Private: true}, "seller.s")
				if !running {
					s.run(version{})
				}
				s.holds(s.both(), "t", items...)
				s.remove("seller.s", "DEL") // its edges are back
				s.holds(s.both(), "", items...)
			})
		}
	}
}

// After the restore, the state agrees with the source and is wrong about the sinks.
func TestARestoredStateIsNotBelieved(t *testing.T) {
	s, app, items := stocked(t, version{})
	put(s, seller{Private: true}, "seller.s")
	s.holds(s.both(), "t", items...)
	app.stop()
	restore := s.server.Backup(stateStream)
	app = s.run(version{})
	put(s, seller{}, "seller.s")
	s.holds(s.both(), "t secret", items...)
	app.stop()
	restore()
	put(s, seller{Private: true}, "seller.s")
	s.run(version{})
	s.holds(s.both(), "t", items...)
}

func TestLostJobsAreStoredAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*shop) error{
		"the stream is deleted": func(s *shop) error { return s.js.DeleteStream(s.t.Context(), jobsStream) },
		"the stream is purged":  func(s *shop) error { return s.purge(s.t.Context(), jobsStream) },
		"only they are purged": func(s *shop) error {
			return s.purge(s.t.Context(), jobsStream, jetstream.WithPurgeSubject(jobsPrefix+"*.*.>"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.feed.setTrouble(refuseConnections)
			app := s.run(version{})
			put(s, item{Text: "t"}, "item.owed")
			put(s, item{Text: "t", Region: "s"}, "item.waits")
			app.status(t, func(status ops.Status) bool { return status.Sinks[1].Owed > 0 && status.Waiting.Total == 1 })
			app.stop()
			s.must(lose(s))
			s.feed.setTrouble(nil)
			s.setRegion("s", "south")
			s.run(version{})
			s.holds(s.both(), "t", "item.owed")
			s.holds(s.both(), "t south", "item.waits")
		})
	}
}

func TestAStolenChangeIsFoundAndCounted(t *testing.T) {
	s, app, items := stocked(t, version{})
	app.stop()
	put(s, item{Text: "edited"}, items[0])
	put(s, item{Text: "new"}, "item.new")
	s.remove(items[1], "DEL")
	for range 3 {
		s.must(s.steal(t.Context()))
	}
	s.run(version{})
	s.holds(s.both(), "edited", items[0])
	s.holds(s.both(), "new", "item.new")
	s.holds(s.both(), "", items[1])
	ratchettest.Until(t, "the log says so", func() bool { return s.log.has(`msg="the audit mended records" cause=routine missed=2 removed=1`) })
}

func TestAKeyThatIsGoneWithoutATombstoneIsRemoved(t *testing.T) {
	s, app, items := stocked(t, version{})
	app.stop()
	s.expire("seller.s")
	put(s, item{Seller: "s", Text: "t", Secret: "secret"}, "item.new")
	s.run(version{})
	s.holds(s.both(), "", append(items, "seller.s")...)
	for _, c := range s.feed.changes("item.new") {
		if !c.Removed {
			t.Errorf("a child of a parent that the source lacks was sent as %q", c.Messages[0].Data)
		}
	}
}

func TestALookupsNewValueIsFollowed(t *testing.T) {
	t.Parallel()
	for name, tell := range map[string]func(context.Context, deployed) error{
		"Changed": func(ctx context.Context, app deployed) error { return app.regions.Changed(ctx, "n") },
		"resync": func(ctx context.Context, app deployed) error {
			_, err := app.Resync(ctx, ops.ResyncOptions{})
			return err
		},
		"resync of a key": func(ctx context.Context, app deployed) error {
			_, err := app.Resync(ctx, ops.ResyncOptions{Keys: []string{"item.uses"}})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.run(version{config: patient})
			s.run(version{config: patient})
			put(s, item{Text: "t", Region: "n"}, "item.uses")
			put(s, item{Text: "t"}, "item.other")
			s.holds(s.both(), "t north", "item.uses")
			s.setRegion("n", "nord")
			elsewhere := s.declare(version{config: patient})
			defer elsewhere.Close()
			s.must(tell(t.Context(), elsewhere))
			s.holds(s.both(), "t nord", "item.uses")
			if sent := len(s.feed.changes("item.other")); sent != 1 && name != "resync" {
				t.Errorf("a record that does not use the key was sent %d times", sent)
			}
		})
	}
}

func TestAReplayAsksLookupsAfresh(t *testing.T) {
	s := newShop(t)
	app := s.run(version{lookup: func(string) error {
		if value, _ := s.region(version{}, "valid"); value == "" {
			return ratchet.Permanent(errGateway)
		}
		return nil
	}})
	put(s, item{Text: "t", Region: "n"}, "item.i")
	app.status(t, func(status ops.Status) bool { return status.Dead.Total == 1 })
	s.setRegion("valid", "yes")
	_, err := app.Replay(t.Context(), ops.Selection{All: true}, nil)
	s.must(err)
	s.holds(s.both(), "t north", "item.i")
}

func shouting(_ context.Context, _ *ratchet.Builder, text string) (string, error) {
	return strings.ToUpper(text), nil
}

func TestADeployThatChangesBuildOrAddsASinkNeedsNoResync(t *testing.T) {
	s, app, items := stocked(t, version{})
	app.stop()
	extra := newStore("extra", batched)
	next := s.declare(version{extra: extra})
	defer next.Close()
	e, err := next.Explain(t.Context(), items[0])
	if err != nil || e.State != ops.Behind || len(e.Sinks) != 3 || e.Sinks[2].Revision != 0 || len(e.Messages) != 2 {
		t.Errorf("before the new sink has been sent anything, explain gives %+v, %v", e, err)
	}

	before := s.sent()
	app = s.run(version{extra: extra})
	s.holds(stores{extra}, "t secret", items...)
	if again := s.sent() - before; again > 0 {
		t.Errorf("the other sinks got %d changes", again)
	}
	app.stop()
	s.run(version{extra: extra, document: shouting})
	s.holds(append(s.both(), extra), "T SECRET", items...)
}

func TestALostEdgeIsStoredAgain(t *testing.T) {
	s, _, items := stocked(t, version{})
	edges := jetstream.WithPurgeSubject(statePrefix + "edge.>")
	s.must(s.purge(t.Context(), stateStream, edges))
	s.awaitPass()
	if links := s.awaitPass().Links; links != uint64(len(items)) {
		t.Errorf("there are %d links for %d children", links, len(items))
	}
}

func (w *world) stateKeys(filter string) int {
	w.t.Helper()
	stream, err := w.js.Stream(w.t.Context(), stateStream)
	w.must(err)
	info, err := stream.Info(w.t.Context(), jetstream.WithSubjectFilter(statePrefix+filter))
	w.must(err)
	return len(info.State.Subjects)
}

func TestStateStaysInProportionToTheLiveRecords(t *testing.T) {
	s, _, items := stocked(t, version{})
	put(s, seller{}, series("seller.to", 3)...)
	for move := range 12 {
		put(s, item{Seller: fmt.Sprint("to", move%3), Text: fmt.Sprint(move)}, items...)
		s.holds(s.both(), fmt.Sprint(move), items...)
	}
	for _, key := range append(items[10:], "seller.s") {
		s.remove(key, "DEL")
	}
	s.holds(s.both(), "", append(items[10:], "seller.s")...)
	bucket, err := s.js.KeyValue(t.Context(), sourceBucket)
	s.must(err)
	s.must(bucket.PurgeDeletes(t.Context(), jetstream.DeleteMarkersOlderThan(-1)))
	ratchettest.Eventually(t, func() error {
		links, records, shares := s.awaitPass().Links, s.stateKeys("record.>"), s.stateKeys("share.>")
		if links != 10 || records != 13 || shares != 3 {
			return fmt.Errorf("there are %d links, %d states and %d shares for 10 children and 3 parents", links, records, shares)
		}
		return nil
	})
	s.remove("seller.to2", "DEL")
	s.holds(s.both(), "", items...)
}

func TestACollectedRecordLetsNoOldRevisionBackInAndReusesNoIncarnation(t *testing.T) {
	s := newShop(t)
	v := version{document: func(_ context.Context, b *ratchet.Builder, text string) (string, error) {
		return fmt.Sprint(text, " #", b.Incarnation()), nil
	}}
	put(s, item{Text: "old"}, "item.i")

	// One instance is handed the first revision, and sees it only when all is over.
	proxy := s.server.Proxy()
	event := proxy.Hold(isEvent)
	slow := s.declareOn(proxy.Connect(), v)
	ratchettest.Run(t, slow.engine.Run)
	s.awaitCaught("the revision is on its way", event)
	s.run(v)
	s.holds(s.both(), "old #0", "item.i")
	s.remove("item.i", "DEL")
	s.holds(s.both(), "", "item.i")
	s.expire("item.i")
	ratchettest.Until(t, "its state is collected", func() bool { s.awaitPass(); return s.stateKeys("record.>") == 0 })

	event.Release()
	s.awaitPass()
	put(s, item{Text: "new"}, "item.i")
	s.holds(s.both(), "new #1", "item.i")
	var documents []string
	for _, c := range s.feed.changes("item.i") {
		documents = append(documents, string(c.Messages[0].Data))
	}
	if all := strings.Join(documents, ","); strings.Contains(all, "gone,old") {
		t.Errorf("the sink got %s", all)
	}
}
