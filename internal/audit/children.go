package audit

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/store"
)

// findMissingChildren has the sync write the entries that a page of states should have under their parents, and lacks.
func (w *walk) findMissingChildren(ctx context.Context, keys []string, states []store.Entry) error {
	missing, err := w.syncer.MissingChildren(ctx, keys, states)
	w.requests = append(w.requests, missing...)
	return err
}

// tidyChildren has the sync take children from under parents that are not theirs, and deletes the entries that nothing reads.
func (w *walk) tidyChildren(ctx context.Context) error {
	return w.env.State.Scan(ctx, entity.ChildPrefix+">", 0, func(entries []store.Entry) error {
		entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Seq > w.Through })
		for page := range slices.Chunk(entries, pageSize) {
			stray, unused, err := w.syncer.StrayChildren(ctx, page)
			if err != nil {
				return err
			}
			w.requests = append(w.requests, stray...)
			var seqs []uint64
			for _, entry := range unused {
				if time.Since(entry.Time) > 2*w.lease { // until then it may have a late write to fail
					seqs = append(seqs, entry.Seq)
				}
			}
			if err := w.delete(ctx, seqs); err != nil {
				return err
			}
			if err := w.submit(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
