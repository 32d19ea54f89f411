package inbox

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/ratchet/ratchet/internal/retry"
)

// Parallel runs branches side by side, each with a Run of its own, and returns once they all have.
// Each step is stored on its own, and its name is unique across the branches.
//
// A branch that fails does not stop the others. If any has failed for good, Parallel returns those errors, joined.
// [Run.Catch] then also gives up the branches that sleep or would be tried again, whose steps may have had an effect.
func (r *Run) Parallel(branches ...func(run *Run) error) error {
	return Each(r, branches, func(run *Run, branch func(*Run) error) error { return branch(run) })
}

// Each is [Run.Parallel] with a branch for each item.
func Each[E any](run *Run, items []E, branch func(run *Run, item E) error) error {
	if err := run.enter("Parallel"); err != nil {
		return err
	}
	defer run.leave()
	runs := make([]*Run, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		runs[i] = &Run{call: run.call, crashed: run.crashed, shelter: run.shelter}
		group.Go(func() { runs[i].branch(func() error { return branch(runs[i], item) }) })
	}
	group.Wait()
	return run.join(runs)
}

// branch calls f, and leaves how it ended in the run's halt.
func (r *Run) branch(f func() error) {
	err, returned := errExited, false
	defer func() {
		switch {
		case !returned:
			r.halt.kind, r.halt.err = broken, err
		case err == nil:
		case r.halt.kind == failing && retry.IsPermanent(err): // the branch has made it final
			r.halt.kind, r.halt.err = failed, err
			for i := range r.halt.ends {
				r.halt.ends[i].failure = failureOf(failed, err)
			}
		case r.halt.err != nil:
			r.halt.err = err
		case retry.IsPermanent(err):
			r.halt = halt{kind: failed, err: err}
		default:
			r.halt = halt{kind: failing, err: err, undoing: r.shelter != exposed}
		}
	}()
	err = contain(func() error {
		err := f()
		returned = true
		return err
	})
}

// join takes on what became of the branches.
func (r *Run) join(branches []*Run) error {
	// An instance that died was either within a branch or past them all.
	if slices.ContainsFunc(branches, func(b *Run) bool { return !b.crashed }) &&
		!slices.ContainsFunc(branches, func(b *Run) bool { return b.crashed && b.halt.err != nil }) {
		r.call.mu.Lock()
		r.passCrash()
		r.call.mu.Unlock()
	}
	var joined halt
	joined.undoing = slices.ContainsFunc(branches, func(b *Run) bool { return b.halt.undoing })
	for _, b := range branches {
		// A failure waits for the branches that are undoing something.
		if !joined.undoing || b.halt.kind != failed && b.halt.kind != abandoned {
			joined.kind = max(joined.kind, b.halt.kind)
		}
	}
	var errs []error
	for _, b := range branches {
		joined.ends, joined.skipped = append(joined.ends, b.halt.ends...), cmp.Or(joined.skipped, b.halt.skipped)
		if b.halt.err != nil && b.halt.kind == joined.kind {
			errs, joined.step = append(errs, b.halt.err), cmp.Or(joined.step, b.halt.step)
		}
	}
	joined.err = errors.Join(errs...)
	r.halt = joined
	return joined.err
}
