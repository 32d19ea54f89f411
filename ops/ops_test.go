package ops_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

// stocked returns a running shop with customer c1 and the orders o0, o1 and so on, all indexed.
func stocked(t *testing.T, orders int) *shoptest.Shop {
	t.Parallel()
	shop := shoptest.New(t)
	shop.Start()
	shop.Put("customers.c1", `{"name":"Ada"}`)
	for i := range orders {
		shop.Put(fmt.Sprint("orders.o", i), `{"customer":"c1"}`)
	}
	for i := range orders {
		shop.Await(fmt.Sprint("order.o", i), ordered)
	}
	shop.Settle(0, 0)
	return shop
}

const ordered = "for=Ada items="

func awaitState(t *testing.T, api *ops.API, key string, want ops.State) (e ops.Explanation) {
	t.Helper()
	ratchettest.Eventually(t, func() (err error) {
		if e, err = api.Explain(t.Context(), key); err == nil && e.State != want {
			err = fmt.Errorf("want %s, got %+v", want, e)
		}
		return err
	})
	return e
}

func TestProbes(t *testing.T) {
	mux, problem := http.NewServeMux(), errors.New("no NATS")
	ops.Probes(mux, func() error { return problem })
	get := func(path string) string {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	got := get("/livez") + get("/health") + get("/readyz")
	problem = nil
	if got += get("/readyz"); got != "200 OK\n200 OK\n503 no NATS\n200 OK\n" {
		t.Errorf("got %q", got)
	}
}

func TestLookingCreatesNothing(t *testing.T) {
	shop := stocked(t, 3)
	shop.Stop()
	ctx := t.Context()
	shop.Must(shop.JS.DeleteConsumer(ctx, "KV_shop", "shop"))

	status, err := shop.API.Status(ctx)
	shop.Must(err)
	if problem := status.Sources[0].Problem; !strings.Contains(problem, "consumer shop does not exist") {
		t.Errorf("the bucket's problem is %q", problem)
	}
	awaitState(t, shop.API, "order:o1", ops.Live)
	_, err = shop.API.CountResync(ctx, ops.ResyncOptions{}, nil)
	shop.Must(err)
	if report, _ := verify(shop, ops.VerifyOptions{}); report != (ops.Report{Checked: 4}) {
		t.Errorf("got %+v", report)
	}
	source, err := shop.JS.Stream(ctx, "KV_shop")
	shop.Must(err)
	if state := source.CachedInfo().State; state.Consumers != 0 || state.LastSeq != 4 {
		t.Errorf("the source is left with %+v", state)
	}
}

// skip takes the source's new messages from the stopped service, as "nats consumer next" does.
func skip(t *testing.T, shop *shoptest.Shop, count int) {
	consumer, err := shop.JS.Consumer(t.Context(), "KV_shop", "shop")
	shop.Must(err)
	for range count {
		var message jetstream.Msg
		ratchettest.Eventually(t, func() (err error) { message, err = consumer.Next(); return err })
		shop.Must(message.DoubleAck(t.Context()))
	}
}

func TestAChangeThatWasTakenAwayIsBehind(t *testing.T) {
	shop := stocked(t, 1)
	ratchettest.Until(t, "the first audit is over", func() bool {
		status, err := shop.API.Status(t.Context())
		return err == nil && status.Audit.Cause == ""
	})
	shop.Stop()
	shop.Put("orders.o0", `{"customer":"c1","items":1}`)
	awaitState(t, shop.API, "orders.o0", ops.InFlight)
	skip(t, shop, 1)
	if e := awaitState(t, shop.API, "orders.o0", ops.Behind); fmt.Sprint(e.Command) != "[resync orders.o0]" {
		t.Errorf("it advises %q", e.Command)
	}
	if _, drifts := verify(shop, ops.VerifyOptions{Repair: true}); drifts != "stale order:o0 [items];" {
		t.Errorf("verify found %s", drifts)
	}
	shop.Start()
	shop.Await("order.o0", "for=Ada items=i")
	awaitState(t, shop.API, "orders.o0", ops.Live)
}

// coupons declares a further type, whose build asks find.
func coupons(find func(context.Context, string) (string, error), sent *atomic.Int64) func(*ratchet.Engine) {
	return func(e *ratchet.Engine) {
		regions := ratchet.NewLookup(e, "region", find)
		printer := ratchet.NewSink(e, "printer", func(context.Context, ratchet.Message) error { sent.Add(1); return nil })
		ratchet.Sync(e, ratchet.Entity[struct{}]{
			Name: "coupon", Prefix: "coupons.", Remove: func(*ratchet.Builder) error { return nil },
			Build: func(_ context.Context, b *ratchet.Builder, _ struct{}) error {
				b.Send(printer, ratchet.Message{Subject: b.ID()})
				_, err := regions.Get(b, "north")
				return err
			},
		})
	}
}

func TestLookups(t *testing.T) {
	t.Parallel()
	shop, sent := shoptest.New(t), new(atomic.Int64)
	unknown := coupons(func(context.Context, string) (string, error) { return "", ratchet.ErrNotFound }, sent)
	shop.Start(unknown)
	shop.Put("coupons.k", "{}")
	shop.Settle(1, 0)

	silent := coupons(func(ctx context.Context, _ string) (string, error) { <-ctx.Done(); return "", ctx.Err() }, sent)
	for _, declared := range []func(*ratchet.Engine){unknown, silent} {
		if e := awaitState(t, shop.NewAPI(declared), "coupon:k", ops.Waiting); e.WaitsFor != "region:north" || e.Parent != "" {
			t.Errorf("got %+v", e)
		}
	}

	shop.API = shop.NewAPI(coupons(func(context.Context, string) (string, error) { return "", errors.New("it is down") }, sent))
	if report, _ := verify(shop, ops.VerifyOptions{}); report.Failed != 1 || report.Problem != "coupons.k: region: it is down" || sent.Load() != 0 {
		t.Errorf("got %+v, and %d sends", report, sent.Load())
	}
}
