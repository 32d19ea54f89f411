package ops_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

// byID is an index that knows its orders by their IDs alone.
type byID struct {
	shoptest.Index
	types []string
}

func (x *byID) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	objects = slices.Clone(objects)
	for i := range objects {
		x.types = append(x.types, objects[i].Type)
		if objects[i].Type != "customer" {
			objects[i].Type = "order"
		}
	}
	return x.Index.Read(ctx, objects)
}

func (x *byID) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	x.types = append(x.types, types...)
	return x.Index.List(ctx, types, page)
}

func TestAStoreIsNotAskedAboutATypeThatSendsItNothing(t *testing.T) {
	shop := stocked(t, 2)
	sellers := func(e *ratchet.Engine) {
		ratchet.Sync(e, ratchet.Entity[struct{}]{
			Name: "seller", Prefix: "sellers.",
			Build:  func(context.Context, *ratchet.Builder, struct{}) error { return nil },
			Remove: func(*ratchet.Builder) error { return nil },
		})
	}
	shop.Stop()
	shop.Start(sellers)
	shop.Put("sellers.o0", `{}`)
	shop.Put("sellers.o1", `{}`)
	shop.Must(shop.Source.Delete(t.Context(), "sellers.o1"))
	api, index := shop.NewAPI(sellers), &byID{Index: shop.Index}
	ratchettest.Until(t, "all records are compared", func() bool {
		index.types = nil
		report, err := api.Verify(t.Context(), ops.VerifyOptions{Stores: []ops.Store{index}})
		if shop.Must(err); report.Drifts() > 0 {
			t.Fatalf("got %+v", report)
		}
		return report.InFlight == 0
	})
	if slices.Contains(index.types, "seller") || !slices.Contains(index.types, "order") {
		t.Errorf("the store was asked about %v", index.types)
	}
}

// shelf is a batch sink's store, which can hold any ID.
type shelf struct {
	mu    sync.Mutex
	items map[string]bool
}

func (s *shelf) declare(e *ratchet.Engine) {
	sink := ratchet.NewBatchSink(e, s.Sink(), func(_ context.Context, changes []ratchet.Change) []error {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, change := range changes {
			if change.Type == "item" {
				s.items[change.ID] = !change.Removed
			}
		}
		return nil
	})
	ratchet.Sync(e, ratchet.Entity[struct{}]{
		Name: "item", Prefix: "items.",
		Build: func(_ context.Context, b *ratchet.Builder, _ struct{}) error {
			b.Send(sink, ratchet.Message{})
			return nil
		},
	})
	ops.AddStore(e, s)
}

func (s *shelf) ids() (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, held := range s.items {
		if held {
			ids = append(ids, id)
		}
	}
	return ids
}

func (*shelf) Sink() string { return "shelf" }

func (*shelf) Expect([]ratchet.Message) ([]ops.Fact, error) { return []ops.Fact{{Name: "held"}}, nil }

func (s *shelf) Read(_ context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	held, ids := make([][]ops.Fact, len(objects)), s.ids()
	for i, object := range objects {
		if slices.Contains(ids, object.ID) {
			held[i] = []ops.Fact{{Name: "held"}}
		}
	}
	return held, nil
}

func (s *shelf) List(_ context.Context, _ []string, page func([]ops.Object) error) error {
	var objects []ops.Object
	for _, id := range s.ids() {
		objects = append(objects, ops.Object{Type: "item", ID: id})
	}
	return page(objects)
}

func TestAStrayIsRemovedWhateverTextItsIDIs(t *testing.T) {
	strays := []string{"", "*", ">", "a b", "a..b", ".", "line\nbreak", "tab\t", "é", "\xff", "a\x00", strings.Repeat("long", 128)}
	s := &shelf{items: map[string]bool{}}
	for _, id := range strays {
		s.items[id] = true
	}
	shop := stocked(t, 1)
	shop.Stop()
	shop.Start(s.declare)
	shop.Put("items.o0", `{}`) // as the order is called
	ratchettest.Until(t, "the item is there", func() bool { return slices.Contains(s.ids(), "o0") })

	report, err := shop.NewAPI(s.declare).Verify(t.Context(), ops.VerifyOptions{Repair: true, Confirm: func(uint64) bool { return true }})
	if n := uint64(len(strays)); err != nil || report.Drifts() != n || report.Queued != n-1 || report.Manual != 1 {
		t.Errorf("got %+v, %v", report, err)
	}
	if left := slices.Sorted(slices.Values(s.ids())); !slices.Equal(left, []string{"o0", "\xff"}) {
		t.Errorf("straight after the repair, the store has %.20q", left)
	}
}
