package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	maxSignalName = 160
	waitPrefix    = "wait for "
)

var (
	// ErrTimeout is what [Wait] returns when its signal has not come in time. Unless [Run.Catch] takes it,
	// the event becomes a dead letter.
	ErrTimeout = retry.Permanent(errors.New("the signal did not come in time"))
	// ErrEnded says that a signal or a cancel came too late for its event.
	ErrEnded = errors.New("the event has ended")
)

// Wait is a step that returns the value of the named signal, which may have been sent long before. Until it comes,
// Wait returns an error, which the handler should return: the event leaves memory, as in a Sleep.
//
// If there is no signal by timeout after the step was first reached, it returns [ErrTimeout].
// After catching that, the handler may wait for the same signal again.
func Wait[V any](run *Run, signal string, timeout time.Duration) (V, error) {
	var value V
	name := run.waitName(signal)
	err := run.step(name, func() error {
		if err := errors.Join(checkSignalName(signal), lossless.Check(reflect.TypeFor[V]())); err != nil {
			return run.stop(broken, name, retry.Permanent(err))
		}
		stored, taken := run.stored(signalMark + signal)
		if !taken {
			var err error
			if stored, err = run.receive(name, signal, timeout); err != nil {
				return err
			}
		}
		// A value that does not fit is not taken, so that another can replace it.
		err := readBack(run, name, stored, &value)
		if err == nil && !taken {
			err = run.store(name, signalMark+signal, stored)
		}
		run.waited()
		return err
	})
	return value, err
}

func checkSignalName(name string) error {
	if !validName(name, maxSignalName) {
		return fmt.Errorf("a signal's name must be 1 to %d bytes of text", maxSignalName)
	}
	return nil
}

// waitName numbers the waits for one signal that follow a caught one.
func (r *Run) waitName(signal string) string {
	c := r.call
	c.mu.Lock()
	defer c.mu.Unlock()
	name := waitPrefix + signal
	for n := 2; slices.Contains(c.passed, name) && c.record.has(failureMark+name); n++ {
		name = "wait " + strconv.Itoa(n) + " for " + signal
	}
	return name
}

func (r *Run) receive(step, signal string, timeout time.Duration) ([]byte, error) {
	if err := r.proceed(step, sheltered); err != nil {
		return nil, err
	}
	// The time is taken first, so a signal that was sent before the deadline is always seen.
	now := r.call.host.now()
	value, err := r.call.host.signal(signal)
	if err != nil {
		return nil, r.stop(stopped, step, errSuspended)
	}
	if value != nil {
		return value, nil
	}
	due, err := r.deadline(step, deadlineMark+step, timeout)
	switch {
	case err != nil:
		return nil, err
	case timeout > 0 && due.After(now):
		return nil, r.pause(step, due, &r.call.record.Awaits, signal)
	}
	return nil, r.stop(failed, step, ErrTimeout)
}

// Signal stores a value for the event's [Wait] of that name, and wakes the event if it waits. The first value
// counts, and a repeat does nothing. A signal whose event has not come yet is kept for the inbox's Retention.
//
// If the event is done or cancelled and never took the signal, Signal returns [ErrEnded]. A dead letter's
// signal is kept for its replay, and replaces one that it has not taken.
func (in *Inbox[T]) Signal(ctx context.Context, id, name string, value any) error {
	data, err := lossless.Marshal(value)
	if err != nil {
		return in.worker.failed(retry.Permanent(err))
	}
	if err := in.worker.open(ctx); err != nil {
		return in.worker.failed(err)
	}
	return in.worker.Signal(ctx, id, name, data)
}

func (w *worker) signalKey(key, name string) string {
	return w.name + ".signal." + key + "." + store.Token(name)
}

// Signal takes the value as JSON.
func (w *worker) Signal(ctx context.Context, id, name string, value []byte) (err error) {
	defer func() { err = w.failed(err) }()
	if err := checkSignalName(name); err != nil {
		return retry.Permanent(err)
	}
	if limit := w.maxPayload() / 2; len(value) > limit {
		return retry.Permanent(fmt.Errorf("the signal is over the limit of %d bytes", limit))
	}
	e, err := w.find(ctx, id)
	switch {
	case err != nil:
		return err
	case slices.Contains(e.signals(), name):
		return nil
	case e.End == Done, e.End == Cancelled:
		return ErrEnded
	}
	write := store.Write{Key: w.signalKey(e.key, name), Data: value}
	if e.End != Dead {
		write.If = write.Key
	}
	if _, err := w.stream.Put(ctx, write); err != nil {
		return err
	}
	// A repeat wakes the event too: it may follow a call that failed here.
	return w.later.Enqueue(ctx, 0, requestFor(&e, reasonSignal))
}

// signalled returns those of tasks for which a signal that they await has come.
func (w *worker) signalled(ctx context.Context, tasks []*task) (map[*task]bool, error) {
	var keys []string
	var owners []*task
	for _, t := range tasks {
		for _, name := range t.Awaits {
			keys, owners = append(keys, w.signalKey(t.key, name)), append(owners, t)
		}
	}
	woken := map[*task]bool{}
	for start := 0; start < len(keys); start += unsizedRead {
		entries, err := w.stream.GetFresh(ctx, keys[start:min(start+unsizedRead, len(keys))]...)
		if err != nil {
			return nil, err
		}
		for i, entry := range entries {
			if entry.Seq != 0 {
				woken[owners[start+i]] = true
			}
		}
	}
	return woken, nil
}
