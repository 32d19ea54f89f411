package ops_test

import (
	"context"
	"slices"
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
