package entity

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
)

// backlog is a durable queue of keys that wait for one thing, and are worked on at its pace.
type backlog struct {
	name string
	room func(working int) int
	// At most one of these is set.
	sink   *Sink
	lookup *Lookup
	slow   bool

	queue  *queue.Queue
	budget budget
}

// slowBuildsAtOnce is how many calls of Build that take long may run side by side.
const slowBuildsAtOnce = 64

func (s *Syncer) addBacklog(b *backlog) *backlog {
	s.backlogs = append(s.backlogs, b)
	if s.queue != nil {
		s.open(b)
	}
	return b
}

// open declares a backlog's queue. A program without entities has none.
func (s *Syncer) open(b *backlog) {
	config := queue.Config{
		Name: b.name, MaxBatch: batchSize, MaxHeld: 4 * batchSize, Room: b.room, Home: s.queue, Lazy: true,
		Handle: func(ctx context.Context, items *queue.Batch) { s.handle(ctx, items, b, &b.budget) },
	}
	if b.slow {
		config.MaxBatch, config.MaxHeld = 1, slowBuildsAtOnce
	}
	b.queue = s.engine.NewQueue(config)
}

// Backlog is what one sink is owed.
type Backlog struct {
	// Records counts a record that was queued twice as two.
	Records uint64
	// Oldest is when the oldest of them was last queued.
	Oldest time.Time
}

func (k *Sink) backlogs() []*backlog { return []*backlog{k.urgent, k.owed, k.retries} }

// Owed returns what the sink is owed. It needs only Attach.
func (k *Sink) Owed(ctx context.Context) (owed Backlog, err error) {
	if owed.Oldest, err = k.oldest(ctx); owed.Oldest.IsZero() {
		return owed, err
	}
	for _, b := range k.backlogs() {
		records, err := b.queue.Stored(ctx)
		if err != nil {
			return owed, err
		}
		owed.Records += records
	}
	return owed, nil
}

func (k *Sink) oldest(ctx context.Context) (oldest time.Time, _ error) {
	for _, b := range k.backlogs() {
		at, err := b.queue.OldestJob(ctx)
		if err != nil {
			return time.Time{}, err
		}
		if oldest.IsZero() || !at.IsZero() && at.Before(oldest) {
			oldest = at
		}
	}
	return oldest, nil
}

func (s *Syncer) addGauges() {
	s.engine.AddGauge(core.Gauge{
		Name: "ratchet.owed", Unit: "{record}", Description: "Records in a sink's backlog, across all instances.",
		Observe: s.eachSink(func(ctx context.Context, k *Sink) (float64, error) {
			owed, err := k.Owed(ctx)
			return float64(owed.Records), err
		}),
	})
	s.engine.AddGauge(core.Gauge{
		Name: "ratchet.owed.age", Unit: "s", Description: "Age of the oldest entry in a sink's backlog.",
		Observe: s.eachSink(func(ctx context.Context, k *Sink) (float64, error) {
			oldest, err := k.oldest(ctx)
			if oldest.IsZero() {
				return 0, err
			}
			return time.Since(oldest).Seconds(), err
		}),
	})
}

func (s *Syncer) eachSink(read func(context.Context, *Sink) (float64, error)) func(context.Context, core.Observer) {
	return func(ctx context.Context, observe core.Observer) {
		for _, k := range s.sinks {
			if value, err := read(ctx, k); err == nil {
				observe(value, attribute.String("sink", k.Name()))
			}
		}
	}
}

// Unfinished reports whether any key is still to be worked on: owed, retried or woken.
func (s *Syncer) Unfinished(ctx context.Context) (bool, error) {
	queues := []*queue.Queue{s.queue}
	for _, b := range s.backlogs {
		queues = append(queues, b.queue)
	}
	for _, q := range queues {
		if oldest, err := q.OldestJob(ctx); err != nil || !oldest.IsZero() {
			return true, err
		}
	}
	return s.Waking(ctx)
}
