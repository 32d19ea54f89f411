package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/view/storage"
)

const (
	// loadBytes is what one call to Load should return, going by the last one.
	loadBytes = 16 << 20
	// maxRounds is far beyond any contention. It ends the loop on a store whose reads and writes disagree.
	maxRounds = 100
)

// target is one model and the events of a batch that are for it.
type target struct {
	id      string
	changes []*change
	// conflicts are reported once the outcome is durable.
	conflicts []Conflict
	// waited and waiting say that the model needs a create, before the merge and after it.
	waited, waiting bool
	// visible says that readers see the model change.
	visible bool
	// hookLetter says that the hook may have a dead letter for the model.
	hookLetter bool
	// written is the stored state after a write that readers can see, and version its model-wide version.
	written *state
	version uint64
}

// accepted reports whether any of the events got as far as the store.
func (t *target) accepted() bool {
	return slices.ContainsFunc(t.changes, func(c *change) bool { return c.rejected == nil })
}

// newestDelete returns the newest of the stored delete and the target's own.
func (t *target) newestDelete(stored *mark) *mark {
	for _, c := range t.changes {
		if c.kind == remove {
			raise(&stored, c.mark)
		}
	}
	return stored
}

// write merges each target's events into its model, with one write for each model that changes. It sets
// applied or rejected on every change. After an error some models may have been written.
func (v *View[M]) write(ctx context.Context, targets []*target) error {
	for len(targets) > 0 {
		n := v.chunk(len(targets))
		if err := v.writeChunk(ctx, targets[:n]); err != nil {
			return err
		}
		targets = targets[n:]
	}
	return nil
}

// chunk returns how many of the models to read at once. Until the first read, they are assumed to be large.
func (v *View[M]) chunk(models int) int {
	return min(models, max(1, loadBytes/int(cmp.Or(v.modelBytes.Load(), loadBytes/64))))
}

func (v *View[M]) writeChunk(ctx context.Context, targets []*target) error {
	for _, t := range targets {
		// Oldest first, so that two events of one version meet before a third hides them.
		slices.SortStableFunc(t.changes, func(a, b *change) int { return cmp.Compare(a.Version, b.Version) })
	}
	peeker, peek := v.store.(storage.Peeker)
	for round := 0; len(targets) > 0; round, peek = round+1, false {
		if round == maxRounds {
			return fmt.Errorf("%d writes in a row met a conflict", maxRounds)
		}
		// Instances that keep colliding wait a random time, so that they fall out of step.
		if round > 2 && !retry.Sleep(ctx, rand.N(retry.Quick.Delay(min(round-2, 3)))) {
			return ctx.Err()
		}
		load := v.store.Load
		if peek {
			load = peeker.Peek
		}
		var err error
		if targets, err = v.attempt(ctx, targets, load, !peek); err != nil {
			return err
		}
	}
	return nil
}

// attempt reads, merges and writes once, and returns the targets that must go again.
func (v *View[M]) attempt(ctx context.Context, targets []*target, load loadFunc, fresh bool) (again []*target, err error) {
	records, err := loadTargets(ctx, load, targets)
	if err != nil {
		return nil, err
	}
	states, results := make([]*state, len(targets)), make([]storage.Result, len(targets))
	var dirty []int
	bytes := 0
	for i, t := range targets {
		stored := size(records[i])
		if states[i], results[i].Err = v.merge(t, &records[i]); states[i] != nil {
			dirty = append(dirty, i)
		}
		bytes += max(stored, size(records[i]))
	}
	v.modelBytes.Store(int64(1 + bytes/len(targets)))
	if err := v.save(ctx, records, dirty, results); err != nil {
		return nil, err
	}
	// A write may have freed what a unique index refused to another.
	progress := slices.ContainsFunc(dirty, func(i int) bool { return results[i].Err == nil })
	for i, t := range targets {
		switch result := results[i]; {
		case result.Err == nil:
			if states[i] != nil && t.visible {
				t.written, t.version = states[i], result.Version
			}
			v.report(ctx, t.conflicts)
		case errors.Is(result.Err, storage.ErrConflict) || !fresh: // only the newest state may reject an event
			again = append(again, t)
		case errors.Is(result.Err, storage.ErrRefused) && progress:
			again = append(again, t)
		default:
			if err := v.isolate(ctx, t, result.Err); err != nil {
				return nil, err
			}
		}
	}
	return again, nil
}

// merge replaces the record with its successor and returns the new state, or nil if the events change nothing.
func (v *View[M]) merge(t *target, record *storage.Record) (*state, error) {
	s, err := readState(*record)
	if err != nil {
		return nil, err
	}
	wasLive, changed := s.live(), s.untidy
	t.conflicts, t.waited = nil, t.waited || s.waiting()
	report := func(conflict Conflict) {
		if !slices.Contains(t.conflicts, conflict) {
			t.conflicts = append(t.conflicts, conflict)
		}
	}
	deleted := t.newestDelete(s.Deleted)
	for _, c := range t.changes {
		c.applied, c.rejected = false, nil
		suspected, certain := s.lostCreate(c, deleted)
		if suspected {
			report(Conflict{ModelID: t.id, Version: c.Version, Winner: deleted.EventID, Loser: c.EventID})
		}
		if certain {
			c.rejected = errVersionReused
			continue
		}
		c.applied = s.absorb(c, report)
		changed = changed || c.applied
	}
	t.waiting = s.waiting()
	if !changed {
		return nil, nil //nolint:nilnil // nothing to write is no error
	}
	t.visible = wasLive || s.live()
	if *record, err = s.record(t.id, record.Version); err != nil {
		return nil, errors.New("the model cannot be stored as JSON")
	}
	if size(*record) > v.config.MaxModelBytes {
		return nil, fmt.Errorf("the model would be larger than MaxModelBytes (%d)", v.config.MaxModelBytes)
	}
	return s, nil
}

// isolate finds the events that make a model unstorable, by halves, and applies the others.
// The newer half goes first, since it may supersede the culprit.
func (v *View[M]) isolate(ctx context.Context, t *target, cause error) error {
	all := t.changes
	if len(all) == 1 {
		all[0].applied, all[0].rejected = false, cause
		return nil
	}
	defer func() { t.changes = all }()
	for _, t.changes = range [][]*change{all[len(all)/2:], all[:len(all)/2]} {
		if err := v.write(ctx, []*target{t}); err != nil {
			return err
		}
	}
	return nil
}
