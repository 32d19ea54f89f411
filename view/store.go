package view

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/view/storage"
)

const (
	// storeTimeout ends a call to a store that has stopped answering.
	storeTimeout = 10 * time.Second
	// saveBytes bounds one call to Save, give or take a model.
	saveBytes = 8 << 20
)

// draft is one try at writing a target.
type draft struct {
	*target
	guess  cached
	origin origin
	// state and record are the stored model, and after the merge its successor, if dirty.
	state  *state
	record storage.Record
	dirty  bool
	result storage.Result
}

// origin says how far the model that a draft starts from can be trusted.
type origin uint8

const (
	newest  origin = iota
	peeked         // it was stored at some time
	guessed        // it may be from a store that has been emptied since
)

func (d *draft) saved() bool { return d.dirty && d.result.Err == nil }

// loadCheaply guesses the models that it can, and peeks at the rest.
func (v *View[M]) loadCheaply(ctx context.Context, drafts []draft) error {
	peeker, ok := v.store.(storage.Peeker)
	if !ok {
		return loadDrafts(ctx, v.store.Load, newest, pointers(drafts))
	}
	// One guess is checked: in a bucket that was made anew, an old version could meet a write's condition by chance.
	var witness *draft
	var unknown, known []*draft
	useful := v.cache.guess(drafts)
	for _, d := range pointers(drafts) {
		switch {
		case !useful || d.guess.state == nil:
			unknown = append(unknown, d)
		case witness == nil && d.guess.state != noModel:
			witness, unknown = d, append(unknown, d)
		default:
			known = append(known, d)
		}
	}
	if err := loadDrafts(ctx, peeker.Peek, peeked, unknown); err != nil || len(known) == 0 {
		return err
	}
	if witness != nil && (witness.record.Version != witness.guess.version || size(witness.record) != witness.guess.size) {
		return loadDrafts(ctx, peeker.Peek, peeked, known)
	}
	for _, d := range known {
		d.origin, d.state, d.record.Version = guessed, d.guess.state.clone(), d.guess.version
	}
	return nil
}

func pointers(drafts []draft) []*draft {
	all := make([]*draft, len(drafts))
	for i := range drafts {
		all[i] = &drafts[i]
	}
	return all
}

type loadFunc func(context.Context, []string) ([]storage.Record, error)

func loadDrafts(ctx context.Context, load loadFunc, from origin, drafts []*draft) error {
	if len(drafts) == 0 {
		return nil
	}
	ids := make([]string, len(drafts))
	for i, d := range drafts {
		ids[i] = d.id
	}
	records, err := loadIDs(ctx, load, ids...)
	if err != nil {
		return err
	}
	for i, d := range drafts {
		d.origin, d.record = from, records[i]
		d.state, d.result.Err = readState(d.record)
	}
	return nil
}

func loadIDs(ctx context.Context, load loadFunc, ids ...string) ([]storage.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	records, err := load(ctx, ids)
	if err == nil && len(records) != len(ids) {
		err = fmt.Errorf("the store returned %d records for %d IDs", len(records), len(ids))
	}
	return records, err
}

func size(r storage.Record) int { return len(r.Data) + len(r.Meta) }

// compactSize leaves out the spaces that a database may have put into the values.
func compactSize(r storage.Record) int {
	var compact bytes.Buffer
	_ = json.Compact(&compact, r.Data) // fails only if there is none
	return compact.Len() + len(r.Meta)
}

// save writes the drafts that are dirty, and fills in their results.
func (v *View[M]) save(ctx context.Context, drafts []draft) error {
	dirty := slices.DeleteFunc(pointers(drafts), func(d *draft) bool { return !d.dirty })
	for len(dirty) > 0 {
		batch := make([]storage.Record, 0, len(dirty))
		for total := 0; len(batch) < len(dirty) && total < saveBytes; total += size(batch[len(batch)-1]) {
			batch = append(batch, dirty[len(batch)].record)
		}
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		results, err := v.store.Save(ctx, batch)
		cancel()
		if err != nil {
			return err
		}
		if len(results) != len(batch) {
			return fmt.Errorf("the store returned %d results for %d records", len(results), len(batch))
		}
		for i, result := range results {
			if result.Err != nil && !errors.Is(result.Err, storage.ErrConflict) && !errors.Is(result.Err, storage.ErrRefused) {
				return result.Err
			}
			dirty[i].result = result
		}
		dirty = dirty[len(batch):]
	}
	return nil
}
