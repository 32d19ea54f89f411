package view

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	hookTimeout  = 30 * time.Second
	hooksAtOnce  = 32
	hookRechecks = 3
)

// Hook is told a model's ID and its state after a change, or nil if it is deleted.
type Hook[M any] func(ctx context.Context, id string, model *Model[M]) error

// OnChange sets the hook that runs after a change that readers can see, to clear a cache or update a search
// index. A view has one hook; set it before the engine runs or Apply is called.
//
// The hook runs at least once after the last change, even if the process dies between the write and the call.
// It may be repeated, and changes in quick succession may come as one. Calls for different models run in
// parallel. If another instance overtakes a call, it is made again with the newer state.
//
// After an error the hook is tried again later, without end, with the model as it is by then. A panic or a
// [ratchet.Permanent] error makes a dead letter instead, which a later call that works clears.
// The context ends after 30 seconds.
func (v *View[M]) OnChange(hook Hook[M]) {
	v.declaring()
	if v.hook != nil {
		v.fail(errors.New("OnChange was called twice"))
	}
	v.hook = hook
}

var errOvertaken = errors.New("the model keeps changing while its hook runs")

// announce runs the hook for one model, and clears the dead letter of an earlier call.
func (v *View[M]) announce(ctx context.Context, t *target) error {
	if err := v.callUntilCurrent(ctx, t); err != nil || !t.hookLetter {
		return err
	}
	if err := v.engine.Notes().Remove(ctx, v.hookLetterRef(t.id)); err != nil {
		return err
	}
	// By now the letter may have been that of a newer state, on another instance. Then the hook runs again.
	t.written = nil
	return v.callUntilCurrent(ctx, t)
}

// callUntilCurrent reads a model first if it was not written just now: its hook may be owed from an earlier try.
func (v *View[M]) callUntilCurrent(ctx context.Context, t *target) error {
	if t.written == nil {
		if news, err := v.refresh(ctx, t); !news {
			return err
		}
	}
	for range hookRechecks {
		failure := v.callHook(ctx, t)
		if failure != nil && !retry.IsPermanent(failure) {
			return failure
		}
		// Another instance may have written, and called the hook, while our call was on its way.
		if news, err := v.refresh(ctx, t); !news {
			return cmp.Or(err, failure)
		}
	}
	return errOvertaken
}

// refresh reads the model's newest state, and reports whether the hook has yet to hear of it.
// It need not hear of updates that await their first create.
func (v *View[M]) refresh(ctx context.Context, t *target) (news bool, err error) {
	records, err := loadIDs(ctx, v.store.Load, t.id)
	if err != nil || records[0].Version == t.version {
		return false, err
	}
	s, err := readState(records[0])
	if err != nil {
		return false, retry.Permanent(err)
	}
	t.written, t.version = s, records[0].Version
	return s.Created != nil, nil
}

func (v *View[M]) callHook(ctx context.Context, t *target) (err error) {
	defer retry.Recover(&err)
	ctx, cancel := context.WithTimeout(component.WithVersion(ctx, t.version), hookTimeout)
	defer cancel()
	if !t.written.live() {
		return v.hook(ctx, t.id, nil)
	}
	model, err := v.model(t.id, t.version, t.written)
	if err != nil {
		return retry.Permanent(err)
	}
	return v.hook(ctx, t.id, &model)
}

// guard turns a panic in a user's function into a permanent error.
func guard(call func() error) (err error) {
	defer retry.Recover(&err)
	return call()
}
