package store

import (
	"context"
	"slices"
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
	// Through is a sequence that the stream had reached before the keys were listed.
	Through uint64
	// Now is the server's time.
	Now time.Time
}

type listPage struct {
	Error  *jetstream.APIError    `json:"error"`
	Total  int                    `json:"total"`
	Now    time.Time              `json:"ts"`
	Config jetstream.StreamConfig `json:"config"`
	State  struct {
		LastSeq  uint64            `json:"last_seq"`
		Subjects map[string]uint64 `json:"subjects"`
	} `json:"state"`
}

// List returns the keys that match filter, without their values. The server pages at ListPage keys;
// past that, a key can be missed when others are removed meanwhile.
func (s *Stream) List(ctx context.Context, filter string) (Listing, error) {
	var listing Listing
	for {
		page, err := s.listFrom(ctx, filter, len(listing.Keys))
		if err != nil {
			return Listing{}, s.failed("list", err)
		}
		if listing.Keys == nil {
			listing.Through, listing.Now = page.State.LastSeq, page.Now
			s.learn(page.Config)
		}
		for subject := range page.State.Subjects {
			listing.Keys = append(listing.Keys, s.Key(subject))
		}
		if len(listing.Keys) >= page.Total || len(page.State.Subjects) == 0 {
			slices.Sort(listing.Keys)
			listing.Keys = slices.Compact(listing.Keys)
			return listing, nil
		}
	}
}

func (s *Stream) listFrom(ctx context.Context, filter string, offset int) (*listPage, error) {
	var reply []byte
	err := s.wire.All(ctx, wire.Requests{
		Count: 1, Window: 1,
		Request: func(_ int, m *nats.Msg) {
			m.Subject, m.Data = s.api+"STREAM.INFO."+s.name, Encode(struct {
				Filter string `json:"subjects_filter"`
				Offset int    `json:"offset"`
			}{s.prefix + filter, offset})
		},
		Reply: func(_ int, m *nats.Msg) (bool, error) {
			reply = m.Data
			return false, nil
		},
	})
	if err != nil {
		return nil, err
	}
	var page listPage
	if err := json.Unmarshal(reply, &page); err != nil {
		return nil, err
	}
	if page.Error != nil {
		return nil, page.Error
	}
	return &page, nil
}
