package inbox

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// batch is the work on one of a queue's batches.
type batch struct {
	*worker
	*queue.Batch
	// hurry is that queue's.
	hurry   <-chan struct{}
	tasks   []task
	journal *journal
	tracer  telemetry.Tracer
	room    int
	// opened returns once the ticket is stored, or the time to drain is up.
	opened func() error
}

// task is one event of a batch.
type task struct {
	event
	item *queue.Item
	// held is the task's share of the worker's memory.
	held int
	// absent says that nothing is stored under its key.
	claimed, absent bool
	// entry is its place in its line, if it has one and is claimed.
	entry string
	// cancel is the sequence of the event's cancel, and checked that of the newest cancel when it was last looked for.
	cancel, checked atomic.Uint64

	try     try
	verdict verdict
	// trying says that the try has begun and not ended, and handed that the task has gone on to the commit.
	trying, handed atomic.Bool
}

func (w *worker) handle(ctx context.Context, from *queue.Queue, work *queue.Batch) {
	<-w.running
	b := &batch{worker: w, Batch: work, hurry: from.Hurry(), tasks: make([]task, len(work.Items)), tracer: telemetry.NewTracer()}
	b.room = roomIn(w.maxPayload())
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
	watch, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go b.interruptCancelled(watch)
	b.opened = sync.OnceValue(func() error { return w.persist(ctx, func() error { return b.Ticket.Open(ctx) }) })
	go func() {
		for _, part := range splitBy(all, len(all), w.partBytes(), (*task).askedSize) {
			b.start(ctx, part)
		}
	}()
	_ = b.opened() // if ctx has ended, so does every claim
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
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool {
		id, isPage := strings.CutPrefix(t.key, pagePrefix)
		if isPage && b.persist(ctx, func() error { return b.relaunch(ctx, id) }) == nil {
			b.hand(t)
		}
		return isPage
	})
	size := 0
	for _, t := range tasks {
		size += t.askedSize()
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
		t.held = t.askedSize()
		switch {
		case !t.claimed:
			b.hand(t)
		case t.withdrawn():
			t.verdict = verdict{state: Cancelled}
			b.hand(t)
		default:
			claimed = append(claimed, t)
		}
	}
	for _, t := range claimed {
		if b.awaitSlot() {
			b.runners.run(func() { b.run(ctx, t) })
		} else {
			t.verdict = verdict{state: Queued}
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

// The inbox's own reasons for a request.
const (
	// reasonDue ends a sleep or a wait.
	reasonDue    queue.Reason = "due"
	reasonSignal queue.Reason = "signal"
	reasonCancel queue.Reason = "cancel"
	// reasonTurn goes to the event that is thought to be next in the line that its Data names.
	reasonTurn queue.Reason = "turn"
)

// requestFor carries the event's page, if it is in one, and its size in KiB, so that a worker knows how many it can read at once.
func requestFor(e *event, reason queue.Reason) queue.Request {
	return queue.Request{Key: e.key, Reason: reason, Token: uint64(e.size() >> 10), Data: []byte(e.page)} //nolint:gosec // a length
}

func (t *task) kibibytes() (size uint64) {
	for _, request := range t.item.Requests {
		size = max(size, request.Token)
	}
	return size
}

func (t *task) askedSize() int { return int(min((t.kibibytes()+1)<<10, readBytes)) }

// hint returns the page that the event was in when it was requested.
func (t *task) hint() string {
	for _, request := range t.item.Requests {
		if request.Reason != reasonTurn && len(request.Data) > 0 {
			return string(request.Data)
		}
	}
	return ""
}

func (t *task) request(reason queue.Reason) (queue.Request, bool) {
	for _, request := range t.item.Requests {
		if request.Reason == reason {
			return request, true
		}
	}
	return queue.Request{}, false
}

func (t *task) asked(reason queue.Reason) bool {
	_, asked := t.request(reason)
	return asked
}

// postpone repeats the task's requests after delay, one for each reason.
func (t *task) postpone(delay time.Duration) {
	var seen []queue.Reason
	for _, request := range t.item.Requests {
		if !slices.Contains(seen, request.Reason) {
			seen = append(seen, request.Reason)
			request.Attempt++
			t.item.Again(delay, request)
		}
	}
}

// postponeWhileTaken comes back soon at first, since a signal may have just missed the try that it is for.
func (t *task) postponeWhileTaken() {
	attempts := t.item.Requests[0].Attempt
	for _, request := range t.item.Requests {
		attempts = min(attempts, request.Attempt)
	}
	t.postpone(retry.Quick.Delay(attempts + 1))
}

// roundUp lets events whose delays differ by moments share a job. A longer wait than a month takes several.
func roundUp(wait time.Duration) time.Duration {
	const grain, longest = 20 * time.Millisecond, 30 * 24 * time.Hour
	if wait <= 0 {
		return 0
	}
	return min(wait, longest).Truncate(grain) + grain
}
