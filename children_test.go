package ratchet_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

// sellersOffline declares sellers that list their products' regions, of which one may be nil and one panics.
func sellersOffline(t *testing.T) *ratchettest.Offline {
	offline := ratchettest.NewOffline(t)
	search := ratchet.NewBatchSink(offline.Engine, "search", func(context.Context, []ratchet.Change) []error { return nil })
	products := ratchet.SyncChildren(offline.Engine, ratchet.Entity[product]{Name: "product", Prefix: "product."}, ratchet.Child[product, []string]{
		Parent: func(p product) string { return p.Seller },
		Share: func(p product) (regions []string) {
			if p.Region == "panic" {
				panic(p)
			}
			return append(regions, strings.Fields(p.Region)...)
		},
	})
	ratchet.Sync(offline.Engine, ratchet.Entity[struct{}]{
		Name: "seller", Prefix: "seller.",
		Build: func(_ context.Context, b *ratchet.Builder, _ struct{}) error {
			ids, _ := products.IDs(b)
			regions, _ := products.Get(b)
			b.Send(search, ratchet.Message{Data: fmt.Append(nil, ids, regions)})
			return nil
		},
	})
	return offline
}

func TestChildrenAreReadOffline(t *testing.T) {
	offline := sellersOffline(t)
	offline.Put("product.9", `{"name": "Cup", "seller": "s", "region": "cz de"}`)
	offline.Put("product.10", `{"name": "Jug", "seller": "s"}`)
	offline.Put("product.other", `{"name": "Pan", "seller": "t"}`)
	if built := offline.Put("product.bad", `{"name": "Pot", "seller": "s", "region": "panic"}`); built.Err == nil {
		t.Error("a share that panics is not an error")
	}
	built := offline.Put("seller.s", `{}`)
	if got, want := fmt.Sprintf("%s", built.Messages["search"]), "[{ [10 9] [[] [cz de]]}]"; got != want || built.Err != nil {
		t.Errorf("got %s (%v), want %s", got, built.Err, want)
	}
}
