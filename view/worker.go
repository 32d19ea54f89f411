package view

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// singlesAtOnce is how many models of a failed batch are tried at once, each on its own.
const singlesAtOnce = 8

// worker handles the batches of a view's queue.
type worker[M any] struct {
	*View[M]
	health *dependency.Dependency
}

// task is the work on one item of a batch.
type task struct {
	target
	item *queue.Item
	// attempt counts the earlier tries.
	attempt int
	// owed says that an earlier try may have written the model and not reached the hook.
	owed bool
	// repeated says that an earlier try may have ended a wait, and not asked for its check.
	repeated bool
	// failure is the store's, if the events must come again.
	failure error
	// letters are stored, and cured ones removed, before the item is acknowledged.
	letters []notes.Note
	cured   []notes.Ref
}

func newWorker[M any](v *View[M]) *worker[M] {
	w := &worker[M]{View: v, health: v.engine.NewDependency(v.config.Name+" store", dependency.Store)}
	v.queue = v.engine.NewQueue(queue.Config{Name: v.config.Name, Handle: w.handle, Room: w.health.Throttle()})
	if v.config.Stream != "" {
		w.queue.Consume(v.consumer().Source(v.route))
	}
	return w
}

func (w *worker[M]) handle(ctx context.Context, batch *queue.Batch) {
	tasks := make([]task, len(batch.Items))
	var writing []*task
	for i, item := range batch.Items {
		w.plan(&tasks[i], item)
		if len(tasks[i].changes) > 0 {
			writing = append(writing, &tasks[i])
		}
	}
	// The ticket names the models whose hook is owed, should this instance die after the write.
	if w.hook == nil || w.queue.Persist(ctx, func() error { return batch.Ticket.Open(ctx) }) == nil {
		w.writeAll(ctx, writing)
	}
	batch.Planned()
	w.checkWaiting(ctx, tasks)

	var slow []*task
	for i := range tasks {
		if t := &tasks[i]; w.settle(ctx, t) {
			batch.Done(t.item)
		} else {
			slow = append(slow, t)
		}
	}
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() {
		w.findHookLetters(ctx, targetsOf(slow))
		inParallel(slow, hooksAtOnce, func(t *task) {
			w.follow(ctx, batch, t)
			batch.Done(t.item)
		})
	})
	batch.Commit(ctx, func(wave []*queue.Item) error { return w.keepLetters(ctx, tasks, wave) })
}

func targetsOf(tasks []*task) []*target {
	targets := make([]*target, len(tasks))
	for i, t := range tasks {
		targets[i] = &t.target
	}
	return targets
}

func inParallel(tasks []*task, limit int, do func(*task)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, t := range tasks {
		group.Go(func() error {
			do(t)
			return nil
		})
	}
	_ = group.Wait() // there are no errors
}

// plan runs the handlers of an item's events.
func (w *worker[M]) plan(t *task, item *queue.Item) {
	t.item = item
	if id, ok := strings.CutPrefix(item.Key, modelKey); ok {
		t.id = id
	}
	for _, request := range item.Requests {
		t.owed, t.attempt = true, max(t.attempt, request.Attempt)
	}
	for _, delivery := range item.Deliveries {
		if delivery.Deliveries > 1 {
			t.owed, t.repeated = true, true
			t.attempt = max(t.attempt, int(min(delivery.Deliveries-1, 100)))
		}
		e, _ := delivery.Routed.(*opened)
		if c, err := w.prepare(e); err != nil {
			t.letters = append(t.letters, w.letter(e.ModelID, messageOf(delivery.Message), err))
		} else {
			c.message, t.changes = delivery.Message, append(t.changes, c)
		}
	}
}

// writeAll writes the tasks as one batch. If that fails it tries them one by one, which tells one model's
// trouble from an outage, and stops as soon as it is an outage.
func (w *worker[M]) writeAll(ctx context.Context, tasks []*task) {
	if len(tasks) == 0 {
		return
	}
	err := guard(func() error { return w.write(ctx, targetsOf(tasks)) })
	if err == nil {
		w.health.Answered()
		return
	}
	if ctx.Err() == nil {
		w.diagnose(ctx, err)
	}
	inParallel(tasks, singlesAtOnce, func(t *task) {
		t.owed, t.repeated, t.failure = true, true, err
		if len(tasks) > 1 && !w.health.Down() && !queue.Closed(w.queue.Hurry()) {
			t.failure = guard(func() error { return w.write(ctx, []*target{&t.target}) })
		}
		if t.failure == nil {
			w.health.Answered()
		} else if !w.health.Down() {
			w.health.Failed(t.id, t.failure)
		}
	})
}

// diagnose reads a model that has nothing to do with a failure. If that fails too, the store is down.
func (w *worker[M]) diagnose(ctx context.Context, cause error) {
	err := guard(func() error {
		_, err := loadIDs(ctx, w.store.Load, "ratchet-probe")
		return err
	})
	if err != nil {
		w.health.Unreachable(err)
	} else {
		w.log.WarnContext(ctx, "the store failed: the events will be tried again", "error", cause.Error())
	}
}

// settle records what became of a task's events, and reports whether nothing is left to follow up.
func (w *worker[M]) settle(ctx context.Context, t *task) bool {
	if t.failure != nil || ctx.Err() != nil {
		w.counts.Count(telemetry.Retried, len(t.item.Deliveries))
		t.letters = nil // their messages come again too
		t.item.Redeliver(retry.Stored.Delay(t.attempt + 1))
		for _, request := range t.item.Requests {
			t.later(request.Reason)
		}
		return true
	}
	w.count(&t.target)
	for _, c := range t.changes {
		if c.rejected != nil {
			t.letters = append(t.letters, w.letter(t.id, messageOf(c.message), c.rejected))
		}
	}
	if t.written != nil {
		w.counts.Confirmed(ctx, time.Since(t.item.Deliveries[0].Time))
	}
	if t.id == "" {
		return !t.replayed() || strings.HasPrefix(t.item.Key, waitingKey)
	}
	if t.waited || t.waiting || t.repeated {
		t.item.Again(checkAfter, checkOf(t.id))
	}
	return !t.replayed() && (w.hook == nil || t.written == nil && !t.owed)
}

func (t *task) replayed() bool {
	return slices.ContainsFunc(t.item.Requests, func(request queue.Request) bool { return request.Reason == queue.Replay })
}

// later has the task's key come again, as a durable job.
func (t *task) later(reason queue.Reason) {
	if reason != queue.Replay {
		reason = queue.Retry
	}
	t.item.Again(retry.Stored.Delay(t.attempt+1), queue.Request{Key: t.item.Key, Reason: reason, Attempt: t.attempt + 1})
}

// follow runs a model's hook, or replays a dead letter.
func (w *worker[M]) follow(ctx context.Context, batch *queue.Batch, t *task) {
	reason, work := queue.Retry, w.runHook
	if t.replayed() {
		reason = queue.Replay
	}
	if t.id == "" {
		work = w.replay
	}
	// Once the lease has lapsed, another instance may have told the hook of a newer model, and would not do so again.
	if queue.Closed(w.queue.Hurry()) || !batch.Ticket.Held() {
		t.later(reason)
	} else if err := work(ctx, t); err != nil {
		if t.attempt == 0 && !errors.Is(err, errOvertaken) {
			w.log.WarnContext(ctx, "a hook or a replay failed and will be tried again", "key", t.item.Key, "error", err.Error())
		}
		w.counts.Count(telemetry.Retried, 1)
		t.later(reason)
	}
}
