package natskv

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/view/storage"
)

// List implements [storage.Store]. Models come in the order of their last write, so that a page costs the same
// in a bucket of any size. One that is written during a listing appears again at its end.
func (s *Store) List(ctx context.Context, cursor string, limit int) ([]storage.Record, string, error) {
	seq := uint64(1)
	if cursor != "" {
		var err error
		if seq, err = strconv.ParseUint(cursor, 10, 63); err != nil || seq == 0 {
			return nil, "", errors.New("the cursor is not one that List returned")
		}
	}
	config, err := s.open(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	var records []storage.Record
	for width := limit; len(records) < limit; {
		entries, next, err := s.scan(ctx, seq, min(width, limit-len(records)))
		if err == nil && config.MaxMsgsPerSubject != 1 {
			entries, err = s.withoutHistory(ctx, entries)
		}
		if err != nil {
			return nil, "", s.failed(err)
		}
		for _, entry := range entries {
			if record := decode(entry); record.Data != nil {
				records = append(records, record)
			}
		}
		if next == 0 {
			return records, "", nil
		}
		seq, width = next, 2*len(entries)+1 // ask for less where overwritten keys have left gaps
	}
	return records, strconv.FormatUint(seq, 10), nil
}

// scan reads width sequences at once, and returns where to go on, or 0 at the end. The last read skips a gap.
func (s *Store) scan(ctx context.Context, from uint64, width int) (entries []store.Entry, next uint64, err error) {
	queries := make([]store.Query, width)
	for i := range queries {
		queries[i] = store.Query{Next: ">", Seq: from + uint64(i)}
	}
	found, err := s.bucket.Fetch(ctx, queries...)
	if err != nil {
		return nil, 0, err
	}
	for i, entry := range found[:width-1] {
		if entry.Seq == queries[i].Seq {
			entries = append(entries, entry)
		}
	}
	if last := found[width-1]; last.Seq != 0 {
		return append(entries, last), last.Seq + 1, nil
	}
	return entries, 0, nil
}

// withoutHistory drops the entries that have been overwritten, in a bucket that keeps them.
func (s *Store) withoutHistory(ctx context.Context, entries []store.Entry) ([]store.Entry, error) {
	queries := make([]store.Query, len(entries))
	for i, entry := range entries {
		queries[i].Last = entry.Key
	}
	newest, err := s.bucket.Fetch(ctx, queries...)
	var current []store.Entry
	for i, entry := range newest {
		if entry.Seq == entries[i].Seq {
			current = append(current, entry)
		}
	}
	return current, err
}
