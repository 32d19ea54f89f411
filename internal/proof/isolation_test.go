package proof

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestAShareThatIsTooLargeIsItsOwnRecordsTrouble(t *testing.T) {
	s := newShop(t)
	others := series("seller.other", 100)
	put(s, seller{}, others...)
	put(s, seller{Name: strings.Repeat("<", 80_000)}, "seller.huge")
	put(s, item{Seller: "huge", Text: "t"}, "item.i")
	app := s.run(version{})
	s.holds(s.both(), "seller", others...)
	app.status(t, func(status ops.Status) bool { return strings.Contains(fmt.Sprint(status.Dead), "share less") })
	s.must(app.engine.Ready())

	put(s, seller{Name: "corrected"}, "seller.huge")
	s.holds(s.both(), "t", "item.i")
	app.status(t, func(status ops.Status) bool { return status.Dead.Total == 0 })
}

func TestUnreadableStateStopsNothing(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"record.item.i", "record.seller.s", "share.parent.seller.s", "edge.parent.seller.s.x", "ticket.GONE.1", "audit"} {
		t.Run(key, func(t *testing.T) {
			s := newShop(t)
			app := s.run(version{})
			put(s, seller{}, "seller.s")
			put(s, item{Seller: "s", Text: "one", Secret: "x"}, "item.i", "item.other")
			s.holds(s.both(), "one x", "item.i", "item.other")
			app.stop()
			s.write(&nats.Msg{Subject: statePrefix + key, Data: []byte(`{"sinks":7,`)})

			put(s, item{Seller: "s", Text: "two", Secret: "x"}, "item.i", "item.other")
			app = s.run(version{})
			s.holds(s.both(), "two x", "item.i", "item.other")
			put(s, seller{Private: true}, "seller.s")
			s.holds(s.both(), "two", "item.i", "item.other")
			ratchettest.Eventually(t, app.engine.Ready)
		})
	}
}

func TestABuildThatHangsHoldsUpNoOther(t *testing.T) {
	s := newShop(t)
	release := make(chan struct{})
	good := series("item.good", 500)
	put(s, item{Text: "waits"}, series("item.waits", 3)...)
	put(s, item{Text: "ignores"}, "item.ignores")
	put(s, item{Text: "t"}, good...)
	var ignoring atomic.Int64
	app := s.run(version{config: patient, document: func(ctx context.Context, _ *ratchet.Builder, text string) (string, error) {
		switch text {
		case "waits":
			select {
			case <-ctx.Done():
			case <-release:
			}
			return text, ctx.Err()
		case "ignores":
			ignoring.Add(1)
			<-release
		}
		return text, nil
	}})
	s.holds(s.both(), "t", good...)
	app.waits(t, map[string]uint64{"retrying its build": 4})
	if calls := ignoring.Load(); calls != 1 {
		t.Errorf("%d calls have piled up for one record", calls)
	}
	close(release)
	s.holds(s.both(), "waits", series("item.waits", 3)...)
	s.holds(s.both(), "ignores", "item.ignores")
}

func TestRunEndsThoughUserCodeIgnoresItsContext(t *testing.T) {
	s := newShop(t)
	release := make(chan struct{})
	defer close(release)
	var stuck atomic.Int64
	hang := func() { stuck.Add(1); <-release }
	s.feed.setTrouble(func(context.Context, ratchet.Change) error { hang(); return nil })
	app := s.declare(version{
		config: patient, lookup: func(string) error { hang(); return nil },
		document: func(_ context.Context, _ *ratchet.Builder, text string) (string, error) {
			if text == "hangs" {
				hang()
			}
			return text, nil
		},
	})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- app.engine.Run(ctx) }()
	put(s, item{Text: "hangs"}, "item.build")
	put(s, item{Text: "t"}, "item.sink")
	put(s, item{Text: "t", Region: "n"}, "item.lookup")
	ratchettest.Until(t, "all three hang", func() bool { return stuck.Load() >= 3 })
	stop()
	select {
	case err := <-ended:
		s.must(err)
	case <-time.After(30 * time.Second): // the promise is 27 s
		t.Fatal("Run has not returned")
	}
}

func TestACycleGivesOneResultInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, length := range []int{1, 2, 5} {
		keys := series("seller.s", length)
		link := func(s *shop, i int) { put(s, seller{Owner: fmt.Sprint("s", (i+1)%length)}, keys[i]) }
		for name, arrive := range map[string]func(*shop) deployed{
			"all at once": func(s *shop) deployed {
				for i := range keys {
					link(s, i)
				}
				return s.run(version{})
			},
			"closed while live": func(s *shop) deployed {
				s.run(version{})
				app := s.run(version{})
				put(s, seller{}, keys[length-1])
				for i := range length - 1 {
					link(s, i)
				}
				s.holds(s.both(), "seller", keys...)
				link(s, length-1)
				return app
			},
		} {
			t.Run(fmt.Sprint(length, " ", name), func(t *testing.T) {
				s := newShop(t)
				app := arrive(s)
				put(s, item{Seller: "s0", Text: "t"}, "item.below")
				want := map[string]uint64{"needs seller:s0": 1}
				for i := range keys {
					want[fmt.Sprint("is in a cycle of parents, through seller:s", i)] = 1
				}
				app.waits(t, want)
				s.holds(s.both(), "", append(keys, "item.below")...)

				put(s, seller{}, keys[0])
				s.holds(s.both(), "seller", keys...)
				s.holds(s.both(), "t", "item.below")
				app.waits(t, map[string]uint64{})
			})
		}
	}
}

func TestAPanicInRevokesFailsClosed(t *testing.T) {
	s := newShop(t)
	s.run(version{revokes: func(_, _ seller) bool { panic("oops") }, lookup: func(string) error { return errGateway }})
	put(s, seller{}, "seller.s")
	put(s, item{Seller: "s", Text: "t"}, "item.i")
	s.holds(s.both(), "t", "item.i")
	put(s, item{Seller: "s", Text: "t", Region: "n"}, "item.i")
	put(s, seller{Name: "renamed"}, "seller.s")
	s.holds(s.both(), "", "item.i")
}

func TestALookupsErrorMeansNothingToTheRecord(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{ratchet.ErrDeleted, ratchet.Permanent(fmt.Errorf("gone: %w", ratchet.ErrDeleted)), ratchet.ErrQueued} {
		t.Run(failure.Error(), func(t *testing.T) {
			s := newShop(t)
			app := s.run(version{lookup: func(string) error { return failure }})
			put(s, item{Text: "one"}, "item.i")
			s.holds(s.both(), "one", "item.i")
			put(s, item{Text: "two", Region: "n"}, "item.i")
			app.status(t, func(status ops.Status) bool { return status.Dead.Total+status.Waiting.Total == 1 })
			s.must(s.both().differ("one", "item.i"))
		})
	}
}

// It is not parallel, since it weighs the whole heap.
func TestSmallRecordsThatBuildLargeMessagesStayWithinTheBudget(t *testing.T) {
	server := ratchettest.NewServer(t)
	s := shopIn(newWorldOn(t, server, server, 1))
	const records, each = 600, 512 << 10
	keys := series("item.i", records)
	put(s, item{Text: "t"}, keys...)
	var mu sync.Mutex
	var built []weak.Pointer[[each]byte]
	var peak, sent atomic.Int64
	engine, err := ratchet.New(s.js, ratchet.Config{Name: program, Bucket: sourceBucket})
	s.must(err)
	sink := ratchet.NewSink(engine, "sink", func(context.Context, ratchet.Message) error { sent.Add(1); return nil })
	ratchet.Sync(engine, ratchet.Entity[item]{
		Name: "item", Prefix: "item.", Remove: func(*ratchet.Builder) error { return nil },
		Build: func(_ context.Context, b *ratchet.Builder, _ item) error {
			mu.Lock()
			defer mu.Unlock()
			data := new([each]byte)
			b.Send(sink, ratchet.Message{Data: data[:]})
			if built = append(built, weak.Make(data)); len(built)%100 == 0 {
				runtime.GC()
				held := slices.DeleteFunc(slices.Clone(built), func(p weak.Pointer[[each]byte]) bool { return p.Value() == nil })
				peak.Store(max(peak.Load(), int64(len(held)*each)))
			}
			return nil
		},
	})
	ratchettest.Run(t, engine.Run)
	ratchettest.Until(t, "all are sent", func() bool { return sent.Load() >= records })
	if peak.Load() > 64<<20 {
		t.Errorf("it held %d MiB of the %d that were built", peak.Load()>>20, records*each>>20)
	}
}
