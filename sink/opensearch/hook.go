package opensearch

import (
	"context"
	"errors"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/coalesce"
	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/view"
)

const (
	// versionRoom leaves room after a model's version for repeats of its hook.
	versionRoom = 1 << 10
	fillPage    = 250
)

// Hook returns a hook for v.OnChange that keeps each model's document in the index, with the _id "{view}:{id}".
// Concurrent calls share their bulks. A new index is filled with the models that v has already.
// document must be pure, and returns what [Index.Put] takes. Call Hook before the engine runs.
func Hook[M, D any](index *Index, v *view.View[M], document func(view.Model[M]) D) view.Hook[M] {
	put := func(model view.Model[M]) (w write, err error) {
		defer retry.Recover(&err)
		w = write{id: documentID(v.Name(), model.ID), version: model.Version * versionRoom}
		w.document, err = marshal(document(model))
		return w, err
	}
	index.views.add(v.Name(), func(ctx context.Context, cursor string) ([]write, string, error) {
		models, next, err := v.List(ctx, cursor, fillPage)
		writes := make([]write, len(models))
		for i, model := range models {
			writes[i], _ = put(model) // a write without a document is refused, and so counted
		}
		return writes, next, err
	})

	return func(ctx context.Context, id string, model *view.Model[M]) (err error) {
		w := write{id: documentID(v.Name(), id), version: component.Version(ctx) * versionRoom, removed: true}
		if model != nil {
			if w, err = put(*model); err != nil {
				return err
			}
		}
		return index.views.write(ctx, w, func() (bool, error) {
			now, err := v.Get(ctx, id)
			if errors.Is(err, ratchet.ErrNotFound) {
				return model == nil, nil
			}
			return model != nil && now.Version == model.Version, err
		})
	}
}

// write makes a hook's write in the live index and in the next. newest reports whether the model is still as written.
func (v *views) write(ctx context.Context, w write, newest func() (bool, error)) error {
	live, next, err := v.keeper.awaitTargets(ctx)
	if err != nil {
		return err
	}
	err = v.writeTo(ctx, &v.toLive, addressed{live, w}, newest)
	if !next.exists() {
		return err
	}
	nextErr := v.writeTo(ctx, &v.toNext, addressed{next, w}, newest)
	if retry.IsPermanent(nextErr) {
		if noteErr := v.noteRefusal(ctx, next); noteErr != nil {
			nextErr = noteErr
		}
	}
	// A dead letter must not end the tries that the other index needs.
	if err == nil || retry.IsPermanent(err) && nextErr != nil {
		return nextErr
	}
	return err
}

// writeTo goes above a version that is in the way only if the model is the newest after that version was seen.
// Then it is not a later model's: the hook is being repeated, the view's store is new, or somebody else wrote.
func (v *views) writeTo(ctx context.Context, bulks *coalesce.Group[addressed], w addressed, newest func() (bool, error)) error {
	for {
		err := bulks.Do(ctx, w)
		conflict, ok := errors.AsType[conflictError](err)
		if !ok {
			return err
		}
		if isNewest, err := newest(); err != nil || !isNewest {
			return err
		}
		w.version = conflict.stored + 1
	}
}

// addressed is a write with the index that it is for.
type addressed struct {
	to member
	write
}

// bulk sends the writes of concurrent hooks. Just after a change of index they may be for different ones.
func (v *views) bulk(ctx context.Context, all []addressed) []error {
	errs := make([]error, 0, len(all))
	for len(errs) < len(all) {
		to := all[len(errs)].to
		var writes []write
		for _, w := range all[len(errs):] {
			if w.to != to {
				break
			}
			writes = append(writes, w.write)
		}
		errs = append(errs, v.send(ctx, to, writes)...)
	}
	return errs
}
