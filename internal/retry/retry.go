// Package retry holds the one retry policy: which failures are final, and how long to wait after the others.
package retry

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// Policy doubles its delay from First up to Max.
type Policy struct{ First, Max time.Duration }

var (
	// Stored paces the durable retries of failed work.
	Stored = Policy{First: 500 * time.Millisecond, Max: 30 * time.Second}
	// Quick paces retries that are expected to work within moments.
	Quick = Policy{First: 20 * time.Millisecond, Max: 2 * time.Second}
)

// Delay returns the wait after failure number attempt, counted from 1.
func (p Policy) Delay(attempt int) time.Duration {
	delay := p.First
	for ; attempt > 1 && delay < p.Max; attempt-- {
		delay *= 2
	}
	return min(delay, p.Max)
}

// Sleep waits for d and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks err as one that no retry can cure. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether err, or one that it wraps, came from Permanent.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanent](err)
	return ok
}

// Recover turns a panic in a user's function into a permanent error in *err. Defer it.
// Only the runtime's own text is kept: another panic value could hold a record's data.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = Permanent(fmt.Errorf("panic: %w", cause))
	default:
		*err = Permanent(fmt.Errorf("panic with a value of type %T", cause))
	}
}
