package audit

import (
	"context"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// garbage is a state that is no longer needed.
type garbage struct {
	seq uint64
	// share is the key of its share, if it is a parent.
	share string
}

func (f Floor) raise(to Floor) Floor {
	if to.Revision.After(f.Revision) {
		f.Revision = to.Revision
	}
	f.Incarnation = max(f.Incarnation, to.Incarnation)
	return f
}

// noteGarbage takes a record that is not live and that the source lacks one step towards being forgotten.
// It is marked as deleted, which clears its notes; then the floor is raised above it; then its state goes.
func (w *walk) noteGarbage(v *entity.Verdict) {
	state := v.State
	if !state.Deleted {
		if v.Askable {
			w.requests = append(w.requests, queue.Request{Key: v.Key, Reason: entity.Remove})
		}
		return
	}
	doubted := reconcile.At(time.Now().Add(-2 * w.engine.Config().Settle))
	if state.Dirty || state.Reason != "" || v.Finding != entity.InStep || slices.ContainsFunc(state.Sinks, func(h reconcile.Holding) bool {
		return h.Status != reconcile.InStep || h.Doubt.Repeat != 0 || h.Doubt.Since > doubted || !h.Gone
	}) {
		return
	}
	needed, floor := Floor{time.Unix(0, state.Seen.Written), state.Incarnation}, w.before.Floor
	if _, fleet := w.polled(); floor.raise(needed) != floor || time.Since(w.before.Raised) < w.lease || fleet.mixed {
		w.Floor = w.Floor.raise(needed)
		return
	}
	g := garbage{seq: v.Seq}
	if state.Share != nil {
		g.share = entity.SharePrefix + entity.NeedName(reconcile.Need{Kind: v.Kind.Name, ID: v.ID})
	}
	w.garbage = append(w.garbage, g)
}

// collect deletes by sequence, so nothing goes that has been written since it was read.
func (w *walk) collect(ctx context.Context) error {
	var seqs []uint64
	var shares []string
	for _, g := range w.garbage {
		seqs = append(seqs, g.seq)
		if g.share != "" {
			shares = append(shares, g.share)
		}
	}
	w.garbage = nil
	if len(seqs) == 0 {
		return nil
	}
	entries, err := w.env.State.GetFresh(ctx, shares...)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Seq != 0 && entry.Seq <= w.Through {
			seqs = slices.Insert(seqs, 0, entry.Seq) // first, so that none is left without a state that leads to it
		}
	}
	return w.delete(ctx, seqs)
}

func (w *walk) delete(ctx context.Context, seqs []uint64) error {
	deleted, err := w.env.State.Delete(ctx, seqs...)
	w.Collected += uint64(deleted) //nolint:gosec // a count
	return err
}

// tidy deletes the edges and other entries that nothing needs. An instance of another build may still need them.
func (w *walk) tidy(ctx context.Context) error {
	if _, fleet := w.polled(); fleet.mixed {
		return nil
	}
	if err := w.compactEdges(ctx); err != nil {
		return err
	}
	if err := w.tidyChildren(ctx); err != nil {
		return err
	}
	for _, filter := range []string{entity.CheckPrefix + ">", releasedProgress + "*", releasedProof} {
		if err := w.env.State.Scan(ctx, filter, 0, func(page []store.Entry) error {
			var seqs []uint64
			for _, entry := range page {
				var resync releasedResync
				if entry.Seq <= w.Through && (!strings.HasPrefix(entry.Key, releasedProgress) || json.Unmarshal(entry.Data, &resync) != nil || resync.ended()) {
					seqs = append(seqs, entry.Seq)
				}
			}
			return w.delete(ctx, seqs)
		}); err != nil {
			return err
		}
	}
	return nil
}
