package notes

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// OfKind calls page with the notes of one type and status, a few hundred at a time.
func (s *Store) OfKind(ctx context.Context, status Status, kind string, page func([]Note) error) error {
	listing, err := s.state.List(ctx, "note."+store.Token(kind)+".*."+string(status)+".*")
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(listing.Keys, 500) {
		queries := make([]store.Query, len(keys))
		for i, key := range keys {
			queries[i].Last = key
		}
		notes, err := s.fetch(ctx, queries)
		if err == nil {
			err = page(notes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
