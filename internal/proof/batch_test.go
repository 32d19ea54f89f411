package proof

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestABatchSinkGetsOnlyWhatItLacks(t *testing.T) {
	s := newShop(t)
	keys := series("item.i", 600)
	put(s, item{Text: "one"}, keys...)
	app := s.run(version{config: patient, document: func(_ context.Context, b *ratchet.Builder, text string) (string, error) {
		return fmt.Sprint(text, " created=", b.Created()), nil
	}})
	s.holds(s.both(), "one created=true", keys...)
	if s.search.mu.Lock(); s.search.largest < 10 {
		t.Errorf("its largest batch had %d changes", s.search.largest)
	}
	s.search.mu.Unlock()

	put(s, item{Text: "one"}, keys...)
	s.holds(stores{s.feed}, "one created=false", keys...)
	put(s, item{Text: "two"}, keys[0])
	s.holds(s.both(), "two created=false", keys[0])
	if sent := len(s.search.changes("")); sent != len(keys)+1 {
		t.Errorf("it got %d changes for %d records and one edit", sent, len(keys))
	}

	_, err := app.Resync(t.Context(), ops.ResyncOptions{})
	s.must(err)
	s.holds(s.both(), "one created=false", keys[1:]...)
}

func TestVersionsRiseThroughEveryKindOfChange(t *testing.T) {
	s := newShop(t)
	s.search.kind = versioned
	app := s.run(version{})
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { put(s, seller{}, "seller.s"); put(s, item{Seller: "s", Text: "t", Secret: "x"}, "item.i") }, "t x"},
		{func() { put(s, seller{Private: true}, "seller.s") }, "t"},
		{func() { s.remove("seller.s", "DEL") }, ""},
		{func() {
			s.must(s.js.DeleteKeyValue(t.Context(), sourceBucket))
			s.server.Bucket(sourceBucket, 1)
			put(s, item{Text: "new bucket"}, "item.i")
		}, "new bucket"},
		{func() { // the state that is lost was written by an instance whose clock ran far ahead
			app.stop()
			s.must(s.js.DeleteStream(t.Context(), stateStream))
			s.must(s.search.apply(ratchet.Change{Type: "item", ID: "i", Version: 1 << 60, Messages: []ratchet.Message{{Data: []byte("ahead")}}}))
			s.run(version{})
		}, "new bucket"},
		{func() { put(s, item{Text: "after"}, "item.i") }, "after"},
	} {
		step.change()
		s.holds(s.both(), step.want, "item.i")
	}
}

func TestABatchSinkLosesWhatBuildNoLongerSendsIt(t *testing.T) {
	s := newShop(t)
	s.run(version{})
	put(s, item{Text: "shown"}, "item.i")
	s.holds(s.both(), "shown", "item.i")
	put(s, item{}, "item.i", "item.never")
	s.holds(stores{s.search}, "", "item.i")
	s.awaitPass()
	if changes := s.search.changes(""); len(changes) != 2 || !changes[1].Removed || changes[1].Type != "item" || changes[1].ID != "i" {
		t.Errorf("it got %+v", changes)
	}
}

func TestEachChangeOfABatchHasItsOwnResult(t *testing.T) {
	s := newShop(t)
	s.search.setTrouble(func(_ context.Context, c ratchet.Change) error {
		switch c.ID {
		case "panics":
			panic("a secret")
		case "rejected":
			return ratchet.Permanent(errors.New("field text is too long"))
		case "fails":
			return errGateway
		}
		return nil
	})
	good := series("item.good", 300)
	put(s, item{Text: "t"}, append(good, "item.panics", "item.rejected", "item.fails")...)
	app := s.run(version{})
	s.holds(s.both(), "t", good...)
	app.waits(t, map[string]uint64{"retrying search": 1})
	status := app.status(t, func(status ops.Status) bool { return status.Dead.Total == 2 })
	if causes := fmt.Sprint(status.Dead.Causes); !strings.Contains(causes, "search: field text is too long") || strings.Contains(causes, "secret") {
		t.Errorf("the causes are %s", causes)
	}

	s.search.setTrouble(nil)
	_, err := app.Replay(t.Context(), ops.Selection{All: true}, nil)
	s.must(err)
	s.holds(s.both(), "t", "item.panics", "item.rejected", "item.fails")
	app.status(t, func(status ops.Status) bool { return status.Dead.Total+status.Waiting.Total == 0 })
}

func TestOnlyABatchSinkCanDoWithoutRemove(t *testing.T) {
	s := newShop(t)
	engine, err := ratchet.New(s.js, ratchet.Config{Name: program, Bucket: sourceBucket})
	s.must(err)
	sinks := s.both().declare(engine, s.js.Conn())
	ratchet.Sync(engine, ratchet.Entity[item]{Name: "item", Prefix: "item.", Build: func(_ context.Context, b *ratchet.Builder, i item) error {
		b.Send(sinks[len(i.Secret)], ratchet.Message{Data: []byte(i.Text)})
		return nil
	}})
	ratchettest.Run(t, engine.Run)
	put(s, item{Text: "t"}, "item.batch")
	put(s, item{Text: "t", Secret: "x"}, "item.single")
	s.holds(stores{s.search}, "t", "item.batch")
	s.remove("item.batch", "DEL")
	s.holds(stores{s.search}, "", "item.batch")
	deployed{API: ops.New(engine)}.status(t, func(status ops.Status) bool { return strings.Contains(fmt.Sprint(status.Dead), "needs a Remove") })
}
