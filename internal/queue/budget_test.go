package queue_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestStuckQueuesShareOneBudgetAndHoldUpNoOther(t *testing.T) {
	const stuck, messages, size = 12, 100, 100_000 // 120 MB, of which each queue on its own would take all
	server := ratchettest.NewServer(t)
	js := server.Connect()
	server.Stream("EVENTS", "events")
	server.Stream("LATER", "later")
	publish := func(subject string) {
		for range messages {
			if _, err := js.Publish(t.Context(), subject, make([]byte, size)); err != nil {
				t.Fatal(err)
			}
		}
	}
	publish("events")
	e, err := core.New(js, core.Config{Name: "shop", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	var held, done atomic.Int64
	declare := func(name, stream string, work func(bytes int64)) {
		q := e.NewQueue(queue.Config{Name: name, Handle: func(ctx context.Context, batch *queue.Batch) {
			batch.Planned()
			work(int64(len(batch.Items) * size))
			for _, item := range batch.Items {
				batch.Done(item)
			}
			batch.Commit(ctx, nil)
			done.Add(int64(len(batch.Items)))
		}})
		consumer := component.Consumer{Engine: e, Stream: stream, Name: name, AckWait: time.Hour}
		q.Consume(consumer.Source(func(m *intake.Message) (string, any) { return fmt.Sprint(m.Seq), nil }))
	}
	outage, end := context.WithCancel(t.Context())
	defer end()
	for i := range stuck {
		declare(fmt.Sprint("stuck", i), "EVENTS", func(bytes int64) {
			held.Add(bytes)
			<-outage.Done()
		})
	}
	declare("healthy", "LATER", func(int64) {})
	ratchettest.Run(t, e.Run)

	ratchettest.Until(t, "the stuck queues fill up", func() bool { return held.Load() > 4<<20 })
	publish("later")
	ratchettest.Until(t, "the healthy queue has done its work", func() bool { return done.Load() == messages })
	if held.Load() > 20<<20 {
		t.Errorf("the stuck queues hold %d MiB", held.Load()>>20)
	}
	end()
	ratchettest.Until(t, "all is done", func() bool { return done.Load() == (stuck+1)*messages })
}

func TestAnAllowanceWaitsOnlyWhileItHoldsSomething(t *testing.T) {
	var budget queue.Budget
	stuck, other := budget.NewAllowance(), budget.NewAllowance()
	acquires := func(a *queue.Allowance, bytes int64) bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return a.Acquire(ctx, bytes) == nil
	}
	if !acquires(stuck, 12<<20) || !acquires(stuck, 20<<20) || !acquires(other, 1<<20) {
		t.Fatal("there is no room for one alone, or for the first bytes of another")
	}
	if acquires(other, 1<<20) {
		t.Fatal("the budget is overdrawn")
	}
	stuck.Release(32 << 20)
	if !acquires(other, 30<<20) {
		t.Fatal("what was released is not free")
	}
}
