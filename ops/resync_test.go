package ops_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestResyncResumesAndLetsLiveChangesPass(t *testing.T) {
	const orders = 200
	shop := stocked(t, orders)
	before, options := shop.Sent(ordered), ops.ResyncOptions{Types: []string{"order"}, Rate: 20}
	first, err := shop.API.Resync(t.Context(), options)
	shop.Must(err)

	// Both the command and the service are interrupted.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := shop.API.AwaitResync(ctx, first.ID, func(p ops.Progress) {
		if p.Done >= 20 {
			cancel()
		}
	}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	shop.Put("customers.live", `{"name":"Live"}`)
	shop.Await("customer.live", "name=Live")
	shop.Stop()

	again, err := shop.API.Resync(t.Context(), options)
	if shop.Must(err); again.ID != first.ID || again.Done < 20 {
		t.Fatalf("it began as %+v, and goes on as %+v", first, again)
	}
	shop.Start()
	last, err := shop.API.AwaitResync(t.Context(), first.ID, nil)
	shop.Must(err)
	ratchettest.Until(t, "all are sent again", func() bool { return shop.Sent(ordered) >= before+orders })
	if sent := shop.Sent(ordered) - before; !last.Finished || last.Done != orders || sent >= orders+int(again.Done) {
		t.Errorf("%d sends, and %+v", sent, last)
	}
}

func TestResyncBackfillsANewType(t *testing.T) {
	shop, sent := stocked(t, 0), new(atomic.Int64)
	shop.Put("coupons.old", "{}")
	shop.Put("customers.later", `{"name":"L"}`)
	shop.Await("customer.later", "name=L")
	shop.Stop()

	declared := coupons(func(context.Context, string) (string, error) { return "n", nil }, sent)
	api := shop.NewAPI(declared)
	resync, err := api.Resync(t.Context(), ops.ResyncOptions{Types: []string{"coupon"}})
	shop.Must(err)
	shop.Start(declared)
	resync, err = api.AwaitResync(t.Context(), resync.ID, nil)
	if shop.Must(err); resync.Done != 1 || sent.Load() == 0 {
		t.Errorf("%d sends, and %+v", sent.Load(), resync)
	}
}
