package openfga

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
)

// batch is one call of the sink. It reads each object, and writes as soon as it has a request's worth of edits.
type batch struct {
	*writer
	maxTuples int

	mu sync.Mutex
	// packed are the edits of the request that is being filled, and used is their size.
	packed []edit
	used   size
	// failures counts the reads that have failed in a row, and failure is the last of them.
	failures int
	failure  error
}

func (w *writer) send(ctx context.Context, changes []ratchet.Change) []error {
	outcomes := make([]error, len(changes))
	b := &batch{writer: w, maxTuples: int(w.limit.Load())}
	if err := w.findStore(ctx); err != nil {
		b.failures, b.failure = parallelObjects, err
	}
	var group errgroup.Group
	group.SetLimit(parallelObjects)
	for i, change := range changes {
		group.Go(func() error {
			b.apply(ctx, change, &outcomes[i])
			return nil
		})
	}
	_ = group.Wait()
	b.write(ctx, b.packed)
	return outcomes
}

func (b *batch) apply(ctx context.Context, change ratchet.Change, outcome *error) {
	e, err := b.plan(ctx, change)
	e.outcome = outcome
	switch {
	case err != nil:
		*outcome = err
	case e.invalid != nil:
		b.refuse(ctx, e)
	case len(e.deletes)+len(e.writes) == 0:
	case e.atomic(b.maxTuples):
		b.write(ctx, b.pack(e))
	default:
		b.writeInSteps(ctx, e)
	}
}

func (b *batch) plan(ctx context.Context, change ratchet.Change) (none edit, _ error) {
	t, declared := b.typeOf(change.Type)
	object, valid := t.object(change.ID)
	switch {
	case change.Removed && (!declared || !valid):
		return none, nil // nothing can have been written
	case !declared:
		return none, ratchet.Permanent(fmt.Errorf("the sink has no Type for the entity %s", change.Type))
	case !valid:
		return none, ratchet.Permanent(fmt.Errorf("an object needs at most %d characters, and %s", maxObjectChars, needsID))
	}
	var want statement
	if !change.Removed {
		var err error
		if want, err = stated(change.Messages); err != nil {
			return none, ratchet.Permanent(err)
		}
	}
	held, err := b.read(ctx, t, object)
	return edit{object: object, deletes: difference(held, want.Tuples), writes: difference(want.Tuples, held), invalid: t.judge(want)}, err
}

// read gives up once the store seems to be down, since the client would retry for each object.
func (b *batch) read(ctx context.Context, t Type, object string) ([]tuple, error) {
	if err := b.outage(); err != nil {
		return nil, err
	}
	held, err := b.owned(ctx, t, object)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.failures = 0
	} else {
		b.failures, b.failure = b.failures+1, err
	}
	return held, err
}

func (b *batch) outage() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < parallelObjects {
		return nil
	}
	return b.failure
}

// pack adds e to the request that is being filled. If that has no room, it is returned, and e starts the next.
func (b *batch) pack(e edit) (full []edit) {
	needed := e.size()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.used.plus(needed).fits(b.maxTuples) {
		full, b.packed, b.used = b.packed, nil, size{}
	}
	b.packed, b.used = append(b.packed, e), b.used.plus(needed)
	return full
}
