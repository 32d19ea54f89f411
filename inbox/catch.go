package inbox

import (
	"errors"
	"slices"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// maxWrapped is how many of the errors in a failure's chain are stored.
const maxWrapped = 8

var errAbandoned = retry.Permanent(errors.New("it was given up, since a step beside it failed"))

// Catch reports whether err is final, and if so lets the handler go on with other steps, such as a refund.
// Final are a step's permanent error, its last error under MaxFailures, [ErrTimeout] and [ErrCancelled].
// For nil, a panic, and an error that leads to another call, it reports false: return that error.
//
// The failure is stored, so the step does not run again and every later call takes the same path. To make sure
// of that, the steps that follow run in a new call, in which the step returns the error as it was stored: errors.Is
// finds what it wrapped, by its text, and errors.As does not. The step may have had a part of its effect.
//
// After Catch, a cancel cuts no step short until a Sleep or a Wait has been reached.
func (r *Run) Catch(err error) bool {
	c, halt := r.call, r.halt
	if err == nil || halt.skipped != "" || halt.kind != failed && (halt.err != nil || !retry.IsPermanent(err)) {
		return false
	}
	r.halt.err = nil
	if r.enter("Catch") != nil {
		r.halt = halt
		return false
	}
	defer r.leave()
	r.halt.kind, r.halt.step, r.halt.ends = 0, "", nil
	// The failures go first: after a crash in between, they lead here again.
	for _, givenUp := range []bool{false, true} {
		for _, end := range halt.ends {
			if (end.Cause == byBranch) == givenUp && r.store(end.step, failureMark+end.step, store.Encode(end.failure)) != nil {
				return false
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r.shelter = max(r.shelter, sheltered)
	if errors.Is(halt.err, ErrCancelled) || errors.Is(err, ErrCancelled) {
		r.shelter, c.undone = immune, true
	}
	// Only these two errors are already what a later call gets.
	c.restart = c.restart || slices.ContainsFunc(halt.ends, func(end stepEnd) bool { return end.Cause != byCancel && end.Cause != byTimeout })
	return true
}

// stepEnd is where one run stopped, and how.
type stepEnd struct {
	step string
	failure
}

// failure is a step's error as it is stored.
type failure struct {
	// Cause is set for an error of this package. Texts has the text of any other, and of the errors that it wraps.
	Cause failureCause `json:"cause,omitempty"`
	Texts []string     `json:"texts,omitempty"`
}

type failureCause string

const (
	byCancel  failureCause = "cancel"
	byTimeout failureCause = "timeout"
	byBranch  failureCause = "branch"
)

func failureOf(kind haltKind, err error) failure {
	switch {
	case kind != failed:
		return failure{Cause: byBranch}
	case errors.Is(err, ErrCancelled):
		return failure{Cause: byCancel}
	case errors.Is(err, ErrTimeout):
		return failure{Cause: byTimeout}
	}
	var f failure
	for chain := []error{err}; len(chain) > 0 && len(f.Texts) < maxWrapped; chain = chain[1:] {
		if text := clip(chain[0].Error()); !slices.Contains(f.Texts, text) {
			f.Texts = append(f.Texts, text)
		}
		if wrapped := errors.Unwrap(chain[0]); wrapped != nil {
			chain = append(chain, wrapped)
		} else if several, ok := chain[0].(interface{ Unwrap() []error }); ok {
			chain = append(chain, several.Unwrap()...)
		}
	}
	return f
}

func (f failure) err() error {
	switch {
	case f.Cause == byCancel:
		return ErrCancelled
	case f.Cause == byTimeout:
		return ErrTimeout
	case len(f.Texts) == 0:
		return errAbandoned
	}
	return retry.Permanent(&storedError{f.Texts})
}

// failAgain halts the run with a failure that an earlier call has caught.
func (r *Run) failAgain(step string, stored []byte) error {
	var f failure
	if err := readBack(r, step, stored, &f); err != nil {
		return err
	}
	r.halt = halt{kind: failed, err: f.err(), step: step}
	if f.Cause == byBranch {
		r.halt.kind = abandoned
	}
	return r.halt.err
}

type storedError struct{ texts []string }

func (e *storedError) Error() string { return e.texts[0] }

func (e *storedError) Is(target error) bool {
	return slices.Contains(e.texts, clip(target.Error()))
}
