package inbox

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	// whyDue is the ask that ends a sleep.
	whyDue queue.Reason = "due"
	// soon is when to look again at an event that another instance got to first.
	soon = 100 * time.Millisecond
)

// batch is the work on one of the queue's batches.
type batch struct {
	*worker
	*queue.Batch
	tasks   []task
	journal *journal
	tracer  telemetry.Tracer
}

// task is one event of a batch.
type task struct {
	event
	item *queue.Item
	// held is the task's share of the worker's memory.
	held    int
	claimed bool
	// letter and waiting are the notes that the try has called for.
	letter, waiting *notes.Note
	outcome         telemetry.Outcome
	handed          atomic.Bool
}

func (t *task) asked(why queue.Reason) bool {
	return slices.ContainsFunc(t.item.Requests, func(ask queue.Request) bool { return ask.Reason == why })
}

// postpone repeats the task's asks after delay, one for each reason.
func (t *task) postpone(delay time.Duration) {
	var seen []queue.Reason
	for _, ask := range t.item.Requests {
		if !slices.Contains(seen, ask.Reason) {
			seen = append(seen, ask.Reason)
			t.item.Again(delay, ask)
		}
	}
}

func (w *worker) handle(ctx context.Context, work *queue.Batch) {
	<-w.running
	b := &batch{worker: w, Batch: work, tasks: make([]task, len(work.Items)), tracer: telemetry.NewTracer()}
	b.journal = w.newJournal(ctx, work)
	all := make([]*task, len(b.tasks))
	for i, item := range work.Items {
		all[i] = &b.tasks[i]
		all[i].item, all[i].key = item, item.Key
	}
	// When the time to drain is up, a handler that ignores its context must not keep the engine from returning.
	defer context.AfterFunc(ctx, func() {
		for _, t := range all {
			b.hand(t)
		}
	})()
	opened := make(chan struct{})
	go func() {
		_ = w.queue.Persist(ctx, func() error { return b.Ticket.Open(ctx) }) // if ctx has ended, so does every claim
		close(opened)
		for _, part := range splitBy(all, len(all), readBytes, func(t *task) int { return askedSize(t.item) }) {
			b.start(ctx, part)
		}
	}()
	<-opened
	b.Commit(ctx, func(wave []*queue.Item) error { return b.commit(ctx, wave) })
}

// hand passes a task on to the commit, once.
func (b *batch) hand(t *task) {
	if !t.handed.Swap(true) {
		b.Done(t.item)
	}
}

// start claims those of tasks that can run, and runs each as a slot comes free.
func (b *batch) start(ctx context.Context, tasks []*task) {
	size := 0
	for _, t := range tasks {
		size += askedSize(t.item)
	}
	if b.memory.Acquire(b.stop, int64(size)) != nil || b.claim(ctx, tasks) != nil {
		for _, t := range tasks {
			t.postpone(0)
			b.hand(t)
		}
		return
	}
	b.Planned()
	var claimed []*task
	for _, t := range tasks {
		if t.held = askedSize(t.item); t.claimed {
			claimed = append(claimed, t)
		} else {
			b.hand(t)
		}
	}
	for _, t := range claimed {
		if b.awaitSlot() {
			go b.try(ctx, t)
		} else {
			t.outcome = telemetry.Skipped
			b.hand(t)
		}
	}
}

func (b *batch) awaitSlot() bool {
	if b.slots.Acquire(b.stop, 1) != nil {
		return false
	}
	if b.pace != nil && !retry.Sleep(b.stop, b.pace.Reserve().Delay()) {
		b.slots.Release(1)
		return false
	}
	return true
}

// claim reads the events of tasks and takes those that can run now. It fails only when ctx ends.
func (b *batch) claim(ctx context.Context, tasks []*task) error {
	keys := make([]string, len(tasks))
	for i, t := range tasks {
		keys[i] = t.key
	}
	var events []event
	var taken []bool
	if err := b.queue.Persist(ctx, func() (err error) {
		if events, err = b.readToClaim(ctx, keys); err != nil {
			return err
		}
		claims := make([]queue.Claim, len(events))
		for i, e := range events {
			claims[i] = queue.Claim{Key: e.key, Ticket: e.Ticket}
		}
		taken, err = b.env.Tickets.Held(ctx, claims)
		return err
	}); err != nil {
		return err
	}

	var ready []*task
	for i, t := range tasks {
		t.event = events[i]
		switch wait := time.Until(time.UnixMilli(t.Due)); {
		case !t.pending():
		case taken[i]:
			t.postpone(retry.Quick.Max)
		case wait > 0:
			// Any other ask comes on top of the one that will end the wait.
			if t.asked(whyDue) || t.asked(queue.Retry) || t.asked(queue.Recover) {
				t.postpone(roundUp(wait))
			}
		case !b.Ticket.Held():
			t.postpone(soon)
		default:
			ready = append(ready, t)
		}
	}
	ready, err := b.takeTurns(ctx, ready)
	if err != nil {
		return err
	}
	claims := make([]*event, len(ready))
	for i, t := range ready {
		t.Crashed, t.Untidy = t.Crashed || t.Ticket != "", t.Untidy || t.asked(queue.Recover)
		t.Ticket, t.Due, claims[i] = b.Ticket.ID, 0, &t.event
	}
	if err := b.save(ctx, claims...); err != nil {
		return err
	}
	for _, t := range ready {
		if t.claimed = t.seq != 0; !t.claimed {
			t.postpone(soon)
		}
	}
	return nil
}
