package store

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/wire"
)

// ListPage is how many keys the server lists in one reply.
const ListPage = 100_000

// Listing is the keys that match a filter, as the stream's leader has them.
type Listing struct {
	// Keys is sorted.
	Keys []string
	// Through is a sequence that the stream had reached, in Generation, before the keys were listed.
	Through, Generation uint64
	// Now is the server's time.
	Now time.Time
}

type listPage struct {
	jetstream.StreamInfo
	Error *jetstream.APIError `json:"error"`
	Total int                 `json:"total"`
}

// List returns the keys that match filter, without their values. The server pages at ListPage keys;
// past that, a key can be missed when others are removed meanwhile.
func (s *Stream) List(ctx context.Context, filter string) (Listing, error) {
	var keys []string
	listing, err := s.each(ctx, filter, func(key string) { keys = append(keys, key) })
	listing.Keys = keys
	return listing, err
}

// Each is List that visits the keys in order. Except through a leaf node, it holds only a page of them at a time.
func (s *Stream) Each(ctx context.Context, filter string, visit func(key string)) error {
	_, err := s.each(ctx, filter, visit)
	return err
}

func (s *Stream) each(ctx context.Context, filter string, visit func(key string)) (Listing, error) {
	l, err := s.opened(ctx)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Generation: s.Generation()}
	if l.direct && s.remote(l) {
		counts, err := s.count(ctx, l, filter)
		if err != nil {
			return Listing{}, err
		}
		if counts[0].Total > s.room()/longestKey {
			listing.Through, listing.Now = counts[0].State.LastSeq, counts[0].TimeStamp
			return listing, s.walk(ctx, l, filter, listing.Through, visit)
		}
	}
	for offset, last := 0, ""; ; {
		pages, err := s.pages(ctx, l, offset, filter)
		if err != nil {
			return Listing{}, err
		}
		page := &pages[0]
		if offset == 0 {
			listing.Through, listing.Now = page.State.LastSeq, page.TimeStamp
			s.learn(&page.StreamInfo, l.prefix)
		}
		for _, subject := range slices.Sorted(maps.Keys(page.State.Subjects)) {
			if subject > last { // a key that was added meanwhile shifts others onto a second page
				last = subject
				visit(strings.TrimPrefix(subject, l.prefix))
			}
		}
		offset += len(page.State.Subjects)
		if offset >= page.Total || len(page.State.Subjects) == 0 {
			return listing, nil
		}
	}
}

// Count returns how many keys match each filter, as the stream's leader has them. The replies are small.
func (s *Stream) Count(ctx context.Context, filters ...string) ([]int, error) {
	l, err := s.opened(ctx)
	if err != nil {
		return nil, err
	}
	pages, err := s.count(ctx, l, filters...)
	counts := make([]int, len(pages))
	for i := range pages {
		counts[i] = pages[i].Total
	}
	return counts, err
}

// count asks for the page after the last, which has the total and no keys.
func (s *Stream) count(ctx context.Context, l *layout, filters ...string) ([]listPage, error) {
	return s.pages(ctx, l, math.MaxInt32-ListPage, filters...)
}

func (s *Stream) pages(ctx context.Context, l *layout, offset int, filters ...string) ([]listPage, error) {
	replies := make([][]byte, len(filters))
	err := s.wire.All(ctx, wire.Requests{
		Count: len(filters), Window: apiWindow,
		Request: func(i int, m *nats.Msg) {
			m.Subject, m.Data = s.api+"STREAM.INFO."+s.name, Encode(struct {
				Filter string `json:"subjects_filter"`
				Offset int    `json:"offset"`
			}{l.prefix + filters[i], offset})
		},
		Reply: func(i int, m *nats.Msg) (bool, error) {
			replies[i] = m.Data // a long one would hold up every other reply if it were decoded here
			return false, nil
		},
	})
	pages := make([]listPage, len(filters))
	for i := 0; err == nil && i < len(pages); i++ {
		err = json.Unmarshal(replies[i], &pages[i])
		if pages[i].Error != nil {
			err = pages[i].Error
		}
	}
	return pages, s.failed("list", err)
}
