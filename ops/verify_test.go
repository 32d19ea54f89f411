package ops_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

func verify(shop *shoptest.Shop, options ops.VerifyOptions) (report ops.Report, drifts string) {
	options.Stores = []ops.Store{shop.Index}
	options.Found = func(d ops.Drift) error {
		drifts += fmt.Sprint(d.Kind, " ", d.Object, " ", d.Fields, ";")
		return nil
	}
	report, err := shop.API.Verify(context.Background(), options)
	shop.Must(err)
	return report, drifts
}

func TestLiveChangesAreNeverDrift(t *testing.T) {
	const orders = 600 // more than a page
	shop := stocked(t, orders)
	stop := ratchettest.Run(t, func(ctx context.Context) (err error) {
		random := rand.New(rand.NewPCG(1, 2))
		for pace := time.Tick(5 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace {
			key, value := fmt.Sprint("orders.o", random.IntN(orders+50)), fmt.Sprintf(`{"customer":"c1","items":%d}`, random.IntN(5))
			switch n := random.IntN(200); {
			case n == 0:
				key, value = "customers.c1", fmt.Sprintf(`{"name":"N%d"}`, random.Int())
			case n < 40:
				err = shop.Source.Delete(t.Context(), key)
				continue
			}
			_, err = shop.Source.PutString(t.Context(), key, value)
		}
		return err
	})
	var inFlight uint64
	for round := 0; round < 3 || inFlight == 0; round++ {
		shop.SetFault("index", round == 1)
		report, drifts := verify(shop, ops.VerifyOptions{})
		if inFlight += report.InFlight; drifts != "" {
			t.Fatalf("round %d: %s", round, drifts)
		}
	}
	stop()
}

func TestAnAddedStoreNeedsNoOption(t *testing.T) {
	shop := stocked(t, 1)
	shop.Publish("$KV.index.order.o0", "")
	api := shop.NewAPI(func(e *ratchet.Engine) { ops.AddStore(e, shop.Index) })
	for _, given := range [][]ops.Store{nil, {shop.Index}} {
		if report, err := api.Verify(t.Context(), ops.VerifyOptions{Stores: given}); err != nil || report.Missing != 1 {
			t.Errorf("with %d stores given: %+v, %v", len(given), report, err)
		}
	}
}

func TestTakingAPartAwayNeedsConfirmation(t *testing.T) {
	shop := stocked(t, 1)
	shop.Publish("$KV.index.order.o0", ordered+" owner=x")
	if report, drifts := verify(shop, ops.VerifyOptions{Repair: true}); report.Declined != 1 || report.Queued != 0 || drifts != "stale order:o0 [owner];" {
		t.Fatalf("got %+v, %s", report, drifts)
	}
	verify(shop, ops.VerifyOptions{Repair: true, Confirm: func(n uint64) bool { return n == 1 }})
	if got := shop.Document("order.o0"); got != ordered {
		t.Errorf("straight after the repair, the index has %q", got)
	}
}

func TestARecordWrittenDuringTheQuestionIsNotRemoved(t *testing.T) {
	shop := stocked(t, 1)
	shop.Publish("$KV.index.order.late", "for=x")
	report, _ := verify(shop, ops.VerifyOptions{Repair: true, Confirm: func(uint64) bool {
		shop.Put("orders.late", `{"customer":"c1","items":2}`)
		shop.Await("order.late", "for=Ada items=ii")
		return true
	}})
	ratchettest.Until(t, "the repair is made", func() bool { return shop.Sent("for=Ada items=ii") >= 2 })
	if report.Queued != 1 || shop.Sent("") != 0 {
		t.Errorf("%d removals, and %+v", shop.Sent(""), report)
	}
}

func TestKeysThatARecreatedBucketLacksAreReported(t *testing.T) {
	shop := stocked(t, 1)
	shop.Must(shop.JS.DeleteKeyValue(t.Context(), "shop"))
	shop.Server.Bucket("shop", 5)
	shop.Put("customers.c1", `{"name":"Ada"}`)
	ratchettest.Eventually(t, func() error {
		if report, drifts := verify(shop, ops.VerifyOptions{}); drifts != "stray order:o0 [];" {
			return fmt.Errorf("got %+v, %s", report, drifts)
		}
		return nil
	})
	if e := awaitState(t, shop.API, "order:o0", ops.Vanished); e.Source != nil || shop.Document("order.o0") != ordered {
		t.Errorf("got %+v", e)
	}
	verify(shop, ops.VerifyOptions{Repair: true, Confirm: func(uint64) bool { return true }})
	shop.Await("order.o0", "")
}
