package inbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// cancelDelay is how old an instance's news of cancels may be when it starts a step.
	// Cancel waits as long, so that quick steps need no read each.
	cancelDelay = 50 * time.Millisecond
	// interruptEvery is how often the steps that run are checked for a cancel.
	interruptEvery = 200 * time.Millisecond
)

// ErrCancelled is what the next unfinished step of a cancelled event returns. Return it, or take it
// with [Run.Catch] and undo what was done. The event ends as [Cancelled] either way.
var ErrCancelled = retry.Permanent(errors.New("the event was cancelled"))

// Cancel asks an event to stop. Once it returns, the next step that would start returns [ErrCancelled] instead.
// A Sleep, a Wait or the delay before a retry ends at once, and a step that is running has its context ended.
// An event that has not begun ends without a call of the handler, also from behind an ordering key.
//
// If the last step finishes first, the event is done all the same: [Inbox.Await] tells. Cancel returns [ErrEnded]
// for an event that is already done or dead, and ratchet.ErrNotFound for an unknown one.
func (in *Inbox[T]) Cancel(ctx context.Context, id string) error {
	if err := in.worker.open(ctx); err != nil {
		return in.worker.failed(err)
	}
	return in.worker.Cancel(ctx, id)
}

func (w *worker) cancelKey(key string) string { return w.name + ".cancel." + key }

// Cancel stores the request beside the event, whose record only its claim's owner may write.
func (w *worker) Cancel(ctx context.Context, id string) (err error) {
	defer func() { err = w.failed(err) }()
	e, err := w.findKnown(ctx, id)
	switch {
	case err != nil, e.End == Cancelled:
		return err
	case e.End != "":
		return ErrEnded
	}
	if _, err := w.stream.Put(ctx, store.Write{Key: w.cancelKey(e.key)}); err != nil {
		return err
	}
	if err := w.later.Enqueue(ctx, 0, requestFor(&e, reasonCancel)); err != nil {
		return err
	}
	retry.Sleep(ctx, cancelDelay)
	return nil
}

// cancels is an instance's news of the cancels that no event has taken yet. Mostly there is none,
// and then one read now and again answers for every step.
type cancels struct {
	mu     sync.Mutex
	asked  time.Time
	newest uint64
}

// newestCancel returns the sequence of the newest cancel that was stored cancelDelay ago, or of a later one.
func (w *worker) newestCancel(ctx context.Context) (uint64, error) {
	needed := time.Now().Add(-cancelDelay)
	w.cancels.mu.Lock()
	defer w.cancels.mu.Unlock()
	if w.cancels.asked.Before(needed) {
		asked := time.Now()
		entries, err := w.stream.Fetch(ctx, store.Query{Last: w.cancelKey("*")})
		if err != nil {
			return 0, err
		}
		w.cancels.asked, w.cancels.newest = asked, entries[0].Seq
	}
	return w.cancels.newest, nil
}

// checkCancels looks up the cancel of each task that may have got one since it was last checked.
func (w *worker) checkCancels(ctx context.Context, tasks ...*task) error {
	newest, err := w.newestCancel(ctx)
	if err != nil || newest == 0 {
		return err
	}
	return w.readCancels(ctx, newest, slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool {
		return t.cancel.Load() != 0 || t.checked.Load() >= newest
	}))
}

func (w *worker) readCancels(ctx context.Context, newest uint64, tasks []*task) error {
	if len(tasks) == 0 {
		return nil
	}
	keys := make([]string, len(tasks))
	for i, t := range tasks {
		keys[i] = w.cancelKey(t.item.Key)
	}
	entries, err := w.stream.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	for i, t := range tasks {
		t.cancel.CompareAndSwap(0, entries[i].Seq)
		t.checked.Store(newest)
	}
	return nil
}

// interruptCancelled watches over the batch's tries until ctx ends.
func (b *batch) interruptCancelled(ctx context.Context) {
	for retry.Sleep(ctx, interruptEvery) {
		var tasks []*task
		for i := range b.tasks {
			if t := &b.tasks[i]; t.trying.Load() {
				tasks = append(tasks, t)
			}
		}
		if len(tasks) == 0 || b.checkCancels(ctx, tasks...) != nil {
			continue // each step checks again
		}
		for _, t := range tasks {
			if t.cancel.Load() != 0 {
				t.try.interrupt()
			}
		}
	}
}
