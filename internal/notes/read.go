package notes

import (
	"context"
	"strings"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/store"
)

// Listed is a note as a listing shows it. The Ref of an ID too long for a key (see store.Token) holds only its start.
type Listed struct {
	Ref
	Cause string
	// Cursor orders the listing.
	Cursor string
}

// ListedCause returns as much of a cause as a listing keeps.
func ListedCause(cause string) string { return Clip(cause, maxCause) }

// Listed returns the note as a listing shows it.
func (n Note) Listed() Listed {
	cause := ListedCause(n.Cause)
	return Listed{n.Ref, cause, n.prefix() + store.Token(cause)}
}

// List returns every note of a status, sorted by Cursor, without reading any of them.
func (s *Store) List(ctx context.Context, status Status) ([]Listed, error) {
	listing, err := s.state.List(ctx, "note.*.*."+string(status)+".*")
	if err != nil {
		return nil, err
	}
	listed := make([]Listed, len(listing.Keys))
	for i, key := range listing.Keys {
		tokens := strings.Split(key, ".")
		listed[i] = Listed{Ref{status, store.Text(tokens[1]), store.Text(tokens[2])}, store.Text(tokens[4]), key}
	}
	return listed, nil
}

// Read returns the listed notes that still exist.
func (s *Store) Read(ctx context.Context, listed ...Listed) ([]Note, error) {
	queries := make([]store.Query, len(listed))
	for i, l := range listed {
		queries[i].Last = l.Cursor
	}
	return s.fetch(ctx, queries)
}

// Find returns those of the named notes that exist.
func (s *Store) Find(ctx context.Context, refs ...Ref) ([]Note, error) {
	queries := make([]store.Query, len(refs))
	for i, ref := range refs {
		queries[i].Last = ref.prefix() + "*"
	}
	return s.fetch(ctx, queries)
}

func (s *Store) fetch(ctx context.Context, queries []store.Query) ([]Note, error) {
	entries, err := s.state.Fetch(ctx, queries...)
	if err != nil {
		return nil, err
	}
	var notes []Note
	for _, entry := range entries {
		if entry.Seq == 0 {
			continue
		}
		note := Note{Time: entry.Time}
		if err := json.Unmarshal(entry.Data, &note); err != nil {
			return nil, err
		}
		// JSON cannot hold an ID that is not UTF-8, and the key can.
		if token := strings.Split(entry.Key, ".")[2]; store.Token(store.Text(token)) == token {
			note.ID = store.Text(token)
		}
		notes = append(notes, note)
	}
	return notes, nil
}

// Body returns a dead letter's bytes, and whether it has any stored.
func (s *Store) Body(ctx context.Context, ref Ref) ([]byte, bool, error) {
	entries, err := s.state.GetFresh(ctx, ref.bodyKey())
	if err != nil {
		return nil, false, err
	}
	return entries[0].Data, entries[0].Seq != 0, nil
}
