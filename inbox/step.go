package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const maxStepName = 200

var (
	// errSuspended ends a try that has not failed: the event sleeps, or goes on in another instance.
	errSuspended = errors.New("the event is suspended and will go on later")
	errOverlap   = retry.Permanent(errors.New("a step was started while another ran: steps run one after the other"))
)

// Run is one call of a handler. Its steps run one after the other, and it must not outlive the call.
type Run struct {
	batch *batch
	task  *task
	// ctx is the handler's. work outlasts its timeout, so that a step that finishes late is still stored.
	ctx, work context.Context //nolint:containedctx // a Run lasts for one call

	stepping atomic.Bool
	passed   map[string]struct{}
	// current is the step that runs, or that failed.
	current string
	// repeated and mayHaveRun say that the current step, and the handler, may have run before.
	repeated, mayHaveRun bool
	// halt is the error of every further step.
	halt error
}

// Step runs f and returns once its result is stored. In later calls of the handler it returns that result
// without running f. The result is stored as JSON, and the caller always gets it as read back from that.
// An R with unexported fields is a permanent error, and f does not run.
//
// The name is unique within an event, and up to 200 bytes: in a loop, add the index. If Step returns an error,
// the handler should return it. No further step runs in that call, and the event cannot finish in it.
// To take another path when something fails, make the failure part of the result.
func Step[R any](run *Run, name string, f func() (R, error)) (R, error) {
	var result R
	stored, err := run.step(name, func() ([]byte, error) {
		if err := lossless.Check(reflect.TypeFor[R]()); err != nil {
			return nil, retry.Permanent(fmt.Errorf("its result: %w", err))
		}
		value, err := f()
		if err != nil {
			return nil, err
		}
		data, err := lossless.Marshal(value)
		if err != nil {
			return nil, retry.Permanent(fmt.Errorf("its result: %w", err))
		}
		return data, nil
	})
	if err == nil && lossless.Unmarshal(stored, &result) != nil {
		run.halt = retry.Permanent(fmt.Errorf("the stored result of step %s does not fit the type %T", name, result))
		return result, run.halt
	}
	return result, err
}

// Do is Step for work that has no result.
func (r *Run) Do(name string, f func() error) error {
	_, err := r.step(name, func() ([]byte, error) { return []byte("null"), f() })
	return err
}

// Sleep is a step that finishes d after it was first reached. Until then it returns an error, which the handler
// should return: the event leaves memory, and the handler is called again on any instance when the time is up.
func (r *Run) Sleep(name string, d time.Duration) error {
	due, err := Step(r, name, func() (int64, error) { return time.Now().Add(d).UnixMilli(), nil })
	if err == nil && time.Until(time.UnixMilli(due)) > 0 {
		r.task.Due, r.halt = due, errSuspended
	}
	return r.halt
}

// MayHaveRun reports whether the step that calls it may have run before, in whole or in part: it failed or
// timed out, or an instance died that could have reached it. Check for the step's side effect before repeating it.
// Outside a step, it reports whether the handler may have been called before.
func (r *Run) MayHaveRun() bool {
	if r.current != "" {
		return r.repeated
	}
	return r.mayHaveRun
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

// ID returns the event's ID. With a step's name it makes an idempotency key.
func (r *Run) ID() string { return store.Text(r.task.key) }

func (r *Run) step(name string, f func() ([]byte, error)) ([]byte, error) {
	if r.stepping.Swap(true) {
		return nil, errOverlap
	}
	defer r.stepping.Store(false)
	if r.halt != nil {
		return nil, r.halt
	}
	if _, again := r.passed[name]; again || name == "" || len(name) > maxStepName || !utf8.ValidString(name) {
		r.halt = retry.Permanent(fmt.Errorf("the step name %.50q must be used once, and be 1 to %d bytes of text", name, maxStepName))
		return nil, r.halt
	}
	if r.passed == nil {
		r.passed = map[string]struct{}{}
	}
	r.passed[name] = struct{}{}
	result, finished := r.task.result(name)
	if !finished && r.proceed() == nil {
		result, r.halt = r.execute(name, f)
	}
	return result, r.halt
}

// proceed halts the run if it should start nothing new.
func (r *Run) proceed() error {
	if r.halt = r.ctx.Err(); r.work.Err() != nil || queue.Closed(r.batch.queue.Hurry()) || !r.batch.Ticket.Held() {
		r.halt = errSuspended
	}
	return r.halt
}

func (r *Run) execute(name string, f func() ([]byte, error)) ([]byte, error) {
	t := r.task
	begun := slices.Contains(t.Begun, name)
	if !begun {
		t.Begun = append(t.Begun, name)
	}
	r.current, r.repeated, t.Crashed = name, begun || t.Crashed, false
	result, err := contain(f)
	if err == nil {
		err = r.checkRoom(name, result)
	}
	if err == nil || errors.As(err, new(noEffectError)) {
		t.Begun = slices.DeleteFunc(t.Begun, func(other string) bool { return other == name })
	}
	if err != nil {
		return nil, err
	}
	r.current, t.Failures = "", 0
	t.Steps = append(t.Steps, step{name, result})
	if !r.batch.keepStep(r.work, t) {
		return nil, errSuspended
	}
	return result, nil
}

func contain(f func() ([]byte, error)) (_ []byte, err error) {
	defer retry.Recover(&err)
	return f()
}

// checkRoom keeps a record within max_payload, with room for a problem and the other fields.
func (r *Run) checkRoom(name string, result []byte) error {
	const perStep = 24 // field names
	size := len(r.task.data) + len(result) + 6*len(name)
	for _, s := range r.task.Steps {
		size += perStep + 6*len(s.Name) + len(s.Result) // JSON can take six bytes for one
	}
	if limit := r.batch.maxPayload() / 8 * 7; size > limit {
		return retry.Permanent(fmt.Errorf("the event and the results of its steps are over the limit of %d bytes", limit))
	}
	return nil
}
