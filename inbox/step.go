package inbox

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// Step runs f and returns once its result is stored. In later calls of the handler it returns that result
// without running f. The result is stored as JSON, and the caller always gets it as read back from that.
// An R that would not come back exactly, such as one with unexported fields, is a permanent error, and f does not run.
//
// The name is unique within an event, and up to 200 bytes: in a loop, add the index. If Step returns an error,
// the handler should return it. No further step runs in that call, and the event cannot finish in it,
// unless [Run.Catch] takes the error.
func Step[R any](run *Run, name string, f func() (R, error)) (R, error) {
	var result R
	err := run.step(name, func() error {
		if err := lossless.Check(reflect.TypeFor[R]()); err != nil {
			return run.stop(broken, name, retry.Permanent(fmt.Errorf("its result: %w", err)))
		}
		var value R
		stored, err := run.once(name, func() (err error) {
			value, err = f()
			return err
		}, func() ([]byte, error) { return lossless.Marshal(value) })
		if err != nil {
			return err
		}
		return readBack(run, name, stored, &result)
	})
	return result, err
}

func readBack[R any](run *Run, name string, stored []byte, into *R) error {
	if err := contain(func() error { return lossless.Unmarshal(stored, into) }); err != nil {
		return run.stop(broken, name, retry.Permanent(fmt.Errorf("what is stored does not fit the type %T: %w", *into, err)))
	}
	return nil
}

// Do is Step for work that has no result.
func (r *Run) Do(name string, f func() error) error {
	return r.step(name, func() error {
		_, err := r.once(name, f, func() ([]byte, error) { return null, nil })
		return err
	})
}

// Sleep is a step that finishes d after it was first reached. Until then it returns an error, which the handler
// should return: the event leaves memory, and the handler is called again on any instance when the time is up.
func (r *Run) Sleep(name string, d time.Duration) error {
	return r.step(name, func() error {
		due, err := r.deadline(name, name, d)
		if err != nil {
			return err
		}
		if due.After(r.call.host.now()) {
			return r.pause(name, due, &r.call.record.Sleeps, name)
		}
		r.waited()
		return nil
	})
}

// deadline returns the time d after the step was first reached, which it stores under a name.
func (r *Run) deadline(step, under string, d time.Duration) (due time.Time, err error) {
	stored, known := r.stored(under)
	if !known {
		stored = strconv.AppendInt(nil, r.call.host.now().Add(d).UnixMilli(), 10)
		if err := r.proceed(step, sheltered); err != nil {
			return due, err
		}
		if err := r.store(step, under, stored); err != nil {
			return due, err
		}
	}
	var millis int64
	err = readBack(r, step, stored, &millis)
	return time.UnixMilli(millis), err
}

// SetResult sets what [Inbox.Get] and [Inbox.Await] give once the event has ended, if this call ends it.
// The value is stored as JSON for the inbox's Retention. One that would not come back exactly is a permanent
// error, which SetResult returns.
func (r *Run) SetResult(value any) error {
	var data []byte
	err := contain(func() (err error) {
		data, err = lossless.Marshal(value)
		return err
	})
	c := r.call
	if err == nil && len(data) > c.room {
		err = fmt.Errorf("it is over the limit of %d bytes", c.room)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.mistake = retry.Permanent(fmt.Errorf("its result: %w", err))
		return c.mistake
	}
	c.result = data
	return nil
}

// MayHaveRun reports whether the step that calls it may have run before, in whole or in part: it failed or
// timed out, or an instance died that could have reached it. Check for the step's side effect before repeating it.
// Outside a step, it reports whether the handler may have been called before.
func (r *Run) MayHaveRun() bool {
	if r.executing {
		return r.repeated
	}
	return r.call.repeated
}

// NoEffect marks a step's error to say that no run of the step so far has had an effect, as when a service
// refused the request. The next try then finds [Run.MayHaveRun] false. NoEffect(nil) is nil.
func NoEffect(err error) error {
	if err == nil {
		return nil
	}
	return noEffectError{err}
}

type noEffectError struct{ error }

func (e noEffectError) Unwrap() error { return e.error }

func hadNoEffect(err error) bool {
	_, none := errors.AsType[noEffectError](err)
	return none
}

// ID returns the event's ID. With a step's name it makes an idempotency key.
func (r *Run) ID() string { return r.call.id }
