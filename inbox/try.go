package inbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// try is an attempt in an instance, and its host.
type try struct {
	attempt
	batch *batch
	task  *task
	// work outlasts the handler's timeout, so that a step that finishes late is still stored.
	work context.Context //nolint:containedctx // a try lasts for one attempt

	// lost says that the event is no longer ours. The attempt's mutex guards it.
	lost bool
	// signalled says that a signal has been read.
	signalled atomic.Bool

	// saving is held while the event's own record is written, and saved is how many steps that has.
	saving sync.Mutex
	saved  int
}

// run tries the task's event, in a slot that it then frees.
func (b *batch) run(work context.Context, t *task) {
	ctx, span := b.tracer.Start(work, b.name, t.key, t.Trace)
	t.try.batch, t.try.task, t.try.work = b, t, work
	a := &t.try.attempt
	a.limits, a.host, a.id, a.room, a.record = &b.limits, &t.try, store.Text(t.key), b.room, &t.record
	t.trying.Store(true)
	defer func() {
		t.trying.Store(false)
		b.slots.Release(1)
		t.verdict = a.conclude()
		if t.verdict.state == Dead || t.verdict.state == Waiting && !t.verdict.putOff {
			span.SetStatus(codes.Error, t.verdict.outcome().String())
		}
		span.End()
		b.hand(t)
	}()
	if b.outgrown(&t.event) && !t.try.save(0) {
		return
	}
	a.run(ctx, func(ctx context.Context, run *Run) error { return b.typed.call(ctx, run, &t.record) })
}

func (t *try) now() time.Time { return time.Now() }

func (t *try) leaving() bool {
	t.mu.Lock()
	lost := t.lost
	t.mu.Unlock()
	return lost || t.work.Err() != nil || queue.Closed(t.batch.hurry) || !t.batch.Ticket.Held()
}

func (t *try) keep(s step) bool {
	if t.batch.journal.add(t.work, t.task, s) {
		return true
	}
	t.mu.Lock()
	steps := len(t.record.Steps)
	t.mu.Unlock()
	return t.save(steps)
}

// save writes the event's own record, unless a step beside this one has just written it with that many steps.
func (t *try) save(steps int) bool {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	e, lost := t.task.event, t.lost
	e.Begun = slices.Clone(e.Begun)
	t.mu.Unlock()
	if lost || steps > 0 && steps <= t.saved {
		return !lost
	}
	lost = t.batch.save(t.work, &e) != nil || e.seq == 0
	t.mu.Lock()
	defer t.mu.Unlock()
	t.task.seq, t.task.page, t.task.From = e.seq, e.page, e.From
	t.lost, t.saved = lost, len(e.Steps)
	return !lost
}

func (t *try) signal(name string) ([]byte, error) {
	var entries []store.Entry
	if err := t.batch.persist(t.work, func() (err error) {
		entries, err = t.batch.stream.GetFresh(t.work, t.batch.signalKey(t.task.key, name))
		return err
	}); err != nil || entries[0].Seq == 0 {
		return nil, err
	}
	t.signalled.Store(true)
	return entries[0].Data, nil
}

func (t *try) cancelled() bool {
	// It fails only when the time to drain is up, and then no step starts.
	_ = t.batch.persist(t.work, func() error { return t.batch.checkCancels(t.work, t.task) })
	return t.task.cancel.Load() != 0
}

func (t *try) skipped(step string) {
	t.batch.env.Log.Error("a step was skipped, since it was started after its handler had returned", "key", t.batch.name+":"+t.id, "step", step)
}
