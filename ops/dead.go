package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
)

// A Letter is a dead letter with its bytes, which may hold personal data.
type Letter struct {
	Note
	Value []byte `json:"value"`
}

// A Selection names dead letters, either by Keys or with All.
type Selection struct {
	// Keys are source keys or "type:id". If one has no dead letter, nothing is done.
	Keys []string
	// All selects every dead letter, or only those of Cause if that is set.
	All   bool
	Cause string
}

// DeadLetter returns the dead letter of a source key or "type:id".
func (a *API) DeadLetter(ctx context.Context, key string) (Letter, error) {
	if err := a.attach(ctx); err != nil {
		return Letter{}, err
	}
	note, err := a.find(ctx, key, notes.Dead)
	if err != nil {
		return Letter{}, err
	}
	value, _, err := a.engine.Notes().Body(ctx, note.Ref)
	return Letter{a.note(note), value[min(note.Preamble, len(value)):]}, err
}

// Replay queues dead letters for the service to try again, and returns how many.
// A key may also name a record that waits. An entity is built from its newest
// revision, so an overtaken one is never sent. A dead letter stays listed until
// it succeeds. progress may be nil.
func (a *API) Replay(ctx context.Context, selection Selection, progress func(Progress)) (uint64, error) {
	chosen, err := a.choose(ctx, selection, notes.Dead, notes.Waiting)
	if err != nil {
		return 0, err
	}
	return a.each(ctx, chosen, "Queueing", progress, func(page []notes.Note) error {
		asks := map[string][]queue.Request{}
		for _, note := range page {
			asks[note.Queue] = append(asks[note.Queue], queue.Request{Key: note.Key, Reason: queue.Replay})
		}
		for name, asks := range asks {
			l := a.engine.Queue(name)
			if l == nil {
				return fmt.Errorf("%s is not declared here: run this with the service's own settings", name)
			}
			if err := l.Enqueue(ctx, 0, asks...); err != nil {
				return err
			}
		}
		return nil
	})
}

// Discard deletes dead letters with their bytes, and returns how many. It first
// tells confirm how many there are, if any, and returns ErrDeclined on false.
// confirm and progress may be nil.
func (a *API) Discard(ctx context.Context, selection Selection, confirm func(count uint64) bool, progress func(Progress)) (uint64, error) {
	chosen, err := a.choose(ctx, selection, notes.Dead)
	if err != nil {
		return 0, err
	}
	if len(chosen) > 0 && confirm != nil && !confirm(uint64(len(chosen))) {
		return 0, ErrDeclined
	}
	return a.each(ctx, chosen, "Discarding", progress, func(page []notes.Note) error {
		refs := make([]notes.Ref, len(page))
		for i, note := range page {
			refs[i] = note.Ref
		}
		return a.engine.Notes().Remove(ctx, refs...)
	})
}

func (a *API) choose(ctx context.Context, selection Selection, statuses ...notes.Status) ([]notes.Listed, error) {
	if selection.All == (len(selection.Keys) > 0) {
		return nil, errors.New("select dead letters either by key or all at once")
	}
	if selection.All {
		return a.listed(ctx, notes.Dead, selection.Cause)
	}
	if err := a.attach(ctx); err != nil {
		return nil, err
	}
	var chosen []notes.Listed
	seen := map[notes.Ref]bool{}
	for _, key := range selection.Keys {
		note, err := a.find(ctx, key, statuses...)
		if err != nil {
			return nil, err
		}
		if !seen[note.Ref] {
			seen[note.Ref], chosen = true, append(chosen, note.Listed())
		}
	}
	return chosen, nil
}

// each calls do with pages of the chosen notes that still exist, and counts those.
func (a *API) each(ctx context.Context, chosen []notes.Listed, phase string, progress func(Progress), do func([]notes.Note) error) (uint64, error) {
	now := Progress{Phase: phase, Total: uint64(len(chosen))}
	for listed := range slices.Chunk(chosen, 500) {
		now.report(progress)
		page, err := a.engine.Notes().Read(ctx, listed...)
		if err == nil {
			err = do(page)
		}
		if err != nil {
			return now.Done, err
		}
		now.Done += uint64(len(page))
	}
	return now.Done, nil
}

// find returns a key's first note among the statuses.
func (a *API) find(ctx context.Context, key string, statuses ...notes.Status) (notes.Note, error) {
	record, err := a.resolve(key)
	if err != nil {
		return notes.Note{}, err
	}
	found, err := a.notesOf(ctx, record, statuses...)
	if err != nil {
		return notes.Note{}, err
	}
	if len(found) == 0 {
		cure := "a replay"
		if record.Type.Kind == entityKind {
			cure = "a newer revision"
		}
		return notes.Note{}, notFoundf("%s has no dead letter: %s may have cleared it, and explain shows its state", key, cure)
	}
	return found[0], nil
}

func (a *API) notesOf(ctx context.Context, record record, statuses ...notes.Status) ([]notes.Note, error) {
	var refs []notes.Ref
	for _, id := range record.spellings() {
		for _, status := range statuses {
			refs = append(refs, notes.Ref{Status: status, Kind: record.Type.Name, ID: id})
		}
	}
	return a.engine.Notes().Find(ctx, refs...)
}
