package view

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ratchet/ratchet/view/storage"
)

const (
	// storeTimeout ends a call to a store that has stopped answering.
	storeTimeout = 10 * time.Second
	// saveBytes bounds one call to Save, give or take a model.
	saveBytes = 8 << 20
)

type loadFunc func(context.Context, []string) ([]storage.Record, error)

func loadTargets(ctx context.Context, load loadFunc, targets []*target) ([]storage.Record, error) {
	ids := make([]string, len(targets))
	for i, t := range targets {
		ids[i] = t.id
	}
	return loadIDs(ctx, load, ids...)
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

// save writes the records at the dirty positions, and fills in their results.
func (v *View[M]) save(ctx context.Context, records []storage.Record, dirty []int, results []storage.Result) error {
	for len(dirty) > 0 {
		batch := make([]storage.Record, 0, len(dirty))
		for bytes := 0; len(batch) < len(dirty) && bytes < saveBytes; bytes += size(batch[len(batch)-1]) {
			batch = append(batch, records[dirty[len(batch)]])
		}
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		saved, err := v.store.Save(ctx, batch)
		cancel()
		if err != nil {
			return err
		}
		if len(saved) != len(batch) {
			return fmt.Errorf("the store returned %d results for %d records", len(saved), len(batch))
		}
		for n, result := range saved {
			if result.Err != nil && !errors.Is(result.Err, storage.ErrConflict) && !errors.Is(result.Err, storage.ErrRefused) {
				return result.Err
			}
			results[dirty[n]] = result
		}
		dirty = dirty[len(batch):]
	}
	return nil
}
