package notes

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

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

// MayBeClipped reports whether a cause has the length that ListedCause cuts to.
func MayBeClipped(cause string) bool {
	return len(cause) > maxCause-utf8.UTFMax && len(cause) <= maxCause
}

// Listed returns the note as a listing shows it.
func (n Note) Listed() Listed {
	cause := ListedCause(n.Cause)
	return Listed{n.Ref, cause, n.prefix() + store.Token(cause)}
}

// List returns every note of a status, sorted by Cursor, without reading any of them.
func (s *Store) List(ctx context.Context, status Status) (listed []Listed, _ error) {
	err := s.Each(ctx, status, func(note Listed) { listed = append(listed, note) })
	return listed, err
}

// Each is List in bounded memory.
func (s *Store) Each(ctx context.Context, status Status, visit func(Listed)) error {
	return s.state.Each(ctx, "note.*.*."+string(status)+".*", func(key string) { visit(parseKey(key)) })
}

func parseKey(key string) Listed {
	tokens := strings.Split(key, ".")
	return Listed{Ref{Status(tokens[3]), store.Text(tokens[1]), store.Text(tokens[2])}, store.Text(tokens[4]), key}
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
	return s.fetch(ctx, noteQueries(refs))
}

func noteQueries(refs []Ref) []store.Query {
	queries := make([]store.Query, len(refs))
	for i, ref := range refs {
		queries[i].Last = ref.prefix() + "*"
	}
	return queries
}

// entries returns the answers that exist.
func (s *Store) entries(ctx context.Context, queries []store.Query) ([]store.Entry, error) {
	entries, err := s.state.Fetch(ctx, queries...)
	return slices.DeleteFunc(entries, func(entry store.Entry) bool { return entry.Seq == 0 }), err
}

func (s *Store) fetch(ctx context.Context, queries []store.Query) ([]Note, error) {
	entries, err := s.entries(ctx, queries)
	if err != nil {
		return nil, err
	}
	var notes []Note
	for _, entry := range entries {
		note, err := decode(entry)
		if err != nil {
			return nil, err
		}
		notes = append(notes, note)
	}
	return notes, nil
}

func decode(entry store.Entry) (Note, error) {
	note := Note{Time: entry.Time, Seq: entry.Seq}
	err := json.Unmarshal(entry.Data, &note)
	// JSON cannot hold an ID that is not UTF-8, and the key can.
	if token := strings.Split(entry.Key, ".")[2]; store.Token(store.Text(token)) == token {
		note.ID = store.Text(token)
	}
	return note, err
}

// Body returns a dead letter's bytes, and whether it has any stored.
func (s *Store) Body(ctx context.Context, ref Ref) ([]byte, bool, error) {
	entries, err := s.state.GetFresh(ctx, ref.bodyKey())
	if err != nil {
		return nil, false, err
	}
	return entries[0].Data, entries[0].Seq != 0, nil
}
