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
	// visible says that readers see the model change, if it does.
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
	for round := 0; len(targets) > 0; round++ {
		if round == maxRounds {
			return fmt.Errorf("%d writes in a row met a conflict", maxRounds)
		}
		// Instances that keep colliding wait a random time, so that they fall out of step.
		if round > 2 && !retry.Sleep(ctx, rand.N(retry.Quick.Delay(min(round-2, 3)))) {
			return ctx.Err()
		}
		var err error
		if targets, err = v.attempt(ctx, targets, round == 0); err != nil {
			return err
		}
	}
	return nil
}

// attempt reads, merges and writes once, and returns the targets that must go again.
func (v *View[M]) attempt(ctx context.Context, targets []*target, first bool) (again []*target, err error) {
	drafts := make([]draft, len(targets))
	for i, t := range targets {
		drafts[i].target = t
	}
	if first {
		err = v.loadCheaply(ctx, drafts)
	} else {
		err = loadDrafts(ctx, v.store.Load, newest, pointers(drafts))
	}
	if err != nil {
		return nil, err
	}
	bytes := 0
	for i := range drafts {
		d := &drafts[i]
		stored := size(d.record)
		if d.result.Err == nil && d.merge(d.state) {
			d.result.Err = v.encode(d)
			d.dirty = d.result.Err == nil
		}
		bytes += max(stored, d.guess.size, size(d.record))
	}
	v.modelBytes.Store(int64(1 + bytes/len(drafts)))
	if err := v.save(ctx, drafts); err != nil {
		return nil, err
	}
	v.cache.learn(drafts)
	return v.conclude(ctx, drafts)
}

// conclude passes the drafts' outcomes on to their targets, and returns those that must go again.
func (v *View[M]) conclude(ctx context.Context, drafts []draft) (again []*target, err error) {
	progress := slices.ContainsFunc(pointers(drafts), (*draft).saved)
	for i := range drafts {
		d := &drafts[i]
		switch {
		case d.saved():
			if d.visible {
				d.written, d.version = d.state, d.result.Version
			}
			v.report(ctx, d.conflicts)
		case d.origin == guessed, d.origin == peeked && (d.result.Err != nil || len(d.conflicts) > 0):
			again = append(again, d.target) // only the newest state may reject an event, or blame it
		case d.result.Err == nil:
			v.report(ctx, d.conflicts)
		case errors.Is(d.result.Err, storage.ErrConflict):
			again = append(again, d.target)
		case errors.Is(d.result.Err, storage.ErrRefused) && progress:
			again = append(again, d.target) // another write may have freed what a unique index refused
		default:
			if err := v.isolate(ctx, d.target, d.result.Err); err != nil {
				return nil, err
			}
		}
	}
	return again, nil
}

// merge has a state absorb the target's events, and reports whether that changed it.
func (t *target) merge(s *state) (changed bool) {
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
	t.waiting, t.visible = s.waiting(), wasLive || s.live()
	return changed
}

// encode replaces a draft's record with its successor.
func (v *View[M]) encode(d *draft) (err error) {
	d.record, err = d.state.record(d.id, d.record.Version)
	if err != nil {
		return errors.New("the model cannot be stored as JSON")
	}
	if size(d.record) > v.config.MaxModelBytes && compactSize(d.record) > v.config.MaxModelBytes {
		return fmt.Errorf("the model would be larger than MaxModelBytes (%d)", v.config.MaxModelBytes)
	}
	return nil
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
