package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
)

func init() { children["reviews"] = runReviews }

// runReviews publishes each product's count of reviews, with Go's default garbage collector settings.
func runReviews(ctx context.Context, args []string) {
	type review struct {
		Product, Text string
		Stars         int
	}
	conn := must(nats.Connect(args[0]))
	defer conn.Close()
	engine := must(ratchet.New(must(jetstream.New(conn)), ratchet.Config{Name: "reviews", Bucket: "shop", Logger: quiet}))
	counts := ratchet.NewRequestSink(engine, "counts", func([]byte) error { return nil })
	reviews := ratchet.SyncChildren(engine, ratchet.Entity[review]{Name: "review", Prefix: "review."},
		ratchet.Child[review, review]{Parent: func(r review) string { return r.Product }})
	ratchet.Sync(engine, ratchet.Entity[struct{}]{
		Name: "product", Prefix: "product.", Remove: func(*ratchet.Builder) error { return nil },
		Build: func(_ context.Context, b *ratchet.Builder, _ struct{}) error {
			all, err := reviews.Get(b)
			b.Send(counts, ratchet.Message{Subject: "count." + b.ID(), Data: strconv.AppendInt(nil, int64(len(all)), 10)})
			return err
		},
	})
	check(engine.Run(ctx))
}

// reviewed is what it takes for products to show all of their reviews.
type reviewed struct {
	took, slowestOther    time.Duration
	oneMore, slowestLater time.Duration
	peakMiB, sends        float64
}

// reviewBurst writes reviews of 100 bytes for products that are live, and new products at a light rate meanwhile.
func reviewBurst(products, each int) reviewed {
	return within(func(r *rig) (out reviewed) {
		server := r.server()
		js := r.connect(server.URL())
		bucket := must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "shop"}))
		var mu sync.Mutex
		counts, total, sends := map[string]int{}, 0, 0
		must(r.connect(server.URL()).Conn().Subscribe("count.*", func(m *nats.Msg) {
			mu.Lock()
			defer mu.Unlock()
			id, count := strings.TrimPrefix(m.Subject, "count."), must(strconv.Atoi(string(m.Data)))
			total, counts[id] = total+count-counts[id], count
			sends += min(count, 1)
			check(m.Respond(nil))
		}))
		shown := func() (products, reviews int) {
			mu.Lock()
			defer mu.Unlock()
			return len(counts), total
		}
		write := func(prefix string, n int, value func(int) string) {
			for i := range n {
				must(js.PublishAsync("$KV.shop."+prefix+strconv.Itoa(i), []byte(value(i)), jetstream.WithStallWait(time.Minute)))
			}
			<-js.PublishAsyncComplete()
		}
		write("product.", products, func(int) string { return "{}" })
		engine := r.child("reviews", server.URL())
		live := products
		isLive := func() bool { n, _ := shown(); return n == live }
		until("the products", isLive)

		written := 0
		review := func(n int) (took, slowestOther time.Duration) {
			done, first := make(chan time.Duration), written
			written += n
			go func() {
				start := time.Now()
				write(fmt.Sprintf("review.%d-", first), n, func(i int) string {
					return fmt.Sprintf(`{"Product":"%d","Stars":4,"Text":"%064d"}`, i%products, i)
				})
				until("the counts", func() bool { _, counted := shown(); return counted == first+n })
				done <- time.Since(start)
			}()
			for {
				select {
				case took = <-done:
					return took, slowestOther
				case <-time.After(50 * time.Millisecond):
					start := time.Now()
					must(bucket.PutString(r.ctx, "product."+strconv.Itoa(live), "{}"))
					live++
					until("another product", isLive)
					slowestOther = max(slowestOther, time.Since(start))
				}
			}
		}
		out.took, out.slowestOther = review(products * each)
		out.oneMore, out.slowestLater = review(1)
		mu.Lock()
		defer mu.Unlock()
		out.peakMiB, out.sends = engine.peakMiB(), float64(sends)/float64(products)
		return out
	})
}

func (b reviewed) figures() []figure {
	return []figure{
		{"until every count is right", b.took.Seconds(), "s"},
		{"sends of each parent", b.sends, ""},
		{"slowest new product, behind them in the bucket", milliseconds(b.slowestOther), "ms"},
		{"one more review until it is counted", milliseconds(b.oneMore), "ms"},
		{"slowest new product meanwhile", milliseconds(b.slowestLater), "ms"},
		{"peak memory", b.peakMiB, "MiB"},
	}
}

func childrenOfOne(*rig) []figure {
	few, many := reviewBurst(1, scaled(25_000)), reviewBurst(1, scaled(100_000))
	return append(many.figures(), figure{"time over that for a quarter of them", many.took.Seconds() / few.took.Seconds(), "x"})
}

func childrenOfMany(*rig) []figure { return reviewBurst(scaled(25_000), 4).figures() }
