package store

import (
	"context"
	"maps"
	"slices"
)

// Each visits the keys that match filter, in order, and holds only a page of them at a time.
// As with List, a key can be missed when others are removed meanwhile.
func (s *Stream) Each(ctx context.Context, filter string, visit func(key string)) error {
	for offset, last := 0, ""; ; {
		page, err := s.listFrom(ctx, filter, offset)
		if err != nil {
			return s.failed("list", err)
		}
		for _, subject := range slices.Sorted(maps.Keys(page.State.Subjects)) {
			if subject > last { // a key that was added meanwhile shifts others onto a second page
				last = subject
				visit(s.Key(subject))
			}
		}
		offset += len(page.State.Subjects)
		if offset >= page.Total || len(page.State.Subjects) == 0 {
			return nil
		}
	}
}
