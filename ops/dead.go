package ops

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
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
	// Match narrows All as in Query. Before, if set, leaves out the letters that first failed later.
	Match  string
	Before time.Time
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
	return a.each(ctx, selection, chosen, "Discarding", progress, func(page []notes.Note) error {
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
	var chosen []notes.Listed
	if selection.All {
		err := a.eachNote(ctx, notes.Dead, Query{Cause: selection.Cause, Match: selection.Match}, func(note notes.Listed) { chosen = append(chosen, note) })
		return chosen, err
	}
	if err := a.attach(ctx); err != nil {
		return nil, err
	}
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
func (a *API) each(ctx context.Context, selection Selection, chosen []notes.Listed, phase string, progress func(Progress), do func([]notes.Note) error) (uint64, error) {
	now := Progress{Phase: phase, Total: uint64(len(chosen))}
	for listed := range slices.Chunk(chosen, 500) {
		now.report(progress)
		page, err := a.engine.Notes().Read(ctx, listed...)
		if !selection.Before.IsZero() {
			page = slices.DeleteFunc(page, func(note notes.Note) bool { return note.Since().After(selection.Before) })
		}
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
