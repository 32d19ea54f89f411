package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/wire"
)

const (
	// multiSize stays under the server's limit of 1,024 results.
	multiSize  = 500
	notFound   = "404"
	endOfBatch = "204"
)

var errPartial = errors.New("incomplete multi-get")

// Query picks one message: the last one of key Last, or the first one of key Next at or after Seq.
// Either key may hold wildcards.
type Query struct {
	Last string `json:"last_by_subj,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
	Seq  uint64 `json:"seq,omitempty"`
}

// Consistent reports whether Get is as fresh as GetFresh.
func (s *Stream) Consistent() bool { return !s.direct.Load() || s.own && !s.replicated.Load() }

// Get returns the last entry of each key, in order. Keys must be distinct and hold no wildcards.
// A lagging replica may answer, so act on the result only through a conditional write, or see Consistent.
func (s *Stream) Get(ctx context.Context, keys ...string) ([]Entry, error) {
	if !s.direct.Load() {
		return s.fromLeader(ctx, lastOf(keys))
	}
	// An older server answers a multi-get by scanning every block between the oldest and newest key asked for.
	if s.recent.Load() && len(keys) > 1 {
		if entries, err := s.multiGet(ctx, keys); !errors.Is(err, errPartial) {
			return entries, s.failed("read", err)
		}
	}
	return s.fromReplica(ctx, lastOf(keys))
}

// GetFresh is Get that sees every write acknowledged before the call.
func (s *Stream) GetFresh(ctx context.Context, keys ...string) ([]Entry, error) {
	if s.Consistent() {
		return s.Get(ctx, keys...)
	}
	return s.fromLeader(ctx, lastOf(keys))
}

// Fetch answers queries, in order, as freshly as GetFresh.
func (s *Stream) Fetch(ctx context.Context, queries ...Query) ([]Entry, error) {
	if s.direct.Load() && s.Consistent() {
		return s.fromReplica(ctx, queries)
	}
	return s.fromLeader(ctx, queries)
}

func lastOf(keys []string) []Query {
	queries := make([]Query, len(keys))
	for i, key := range keys {
		queries[i].Last = key
	}
	return queries
}

func (s *Stream) ask(ctx context.Context, api string, window int, queries []Query, read func(*nats.Msg) (Entry, error)) ([]Entry, error) {
	entries := make([]Entry, len(queries))
	subject := s.api + api + s.name
	return entries, s.failed("read", s.wire.All(ctx, wire.Requests{
		Count: len(queries), Window: window,
		Request: func(i int, m *nats.Msg) {
			query := queries[i]
			if query.Last != "" {
				query.Last = s.prefix + query.Last
			} else {
				query.Next = s.prefix + query.Next
			}
			m.Subject, m.Data = subject, Encode(query)
		},
		Reply: func(i int, m *nats.Msg) (_ bool, err error) {
			entries[i], err = read(m)
			return false, err
		},
	}))
}

func (s *Stream) fromReplica(ctx context.Context, queries []Query) ([]Entry, error) {
	return s.ask(ctx, "DIRECT.GET.", streamWindow, queries, s.directEntry)
}

func (s *Stream) directEntry(m *nats.Msg) (Entry, error) {
	subject := m.Header.Get(jetstream.SubjectHeader)
	if subject == "" {
		if wire.Status(m) == notFound {
			return Entry{}, nil
		}
		return Entry{}, fmt.Errorf("status %s %s", wire.Status(m), m.Header.Get("Description"))
	}
	seq, seqErr := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
	at, timeErr := time.Parse(time.RFC3339Nano, m.Header.Get(jetstream.TimeStampHeaer))
	return Entry{Key: s.Key(subject), Seq: seq, Time: at, Data: m.Data, Deleted: IsTombstone(m.Header)}, errors.Join(seqErr, timeErr)
}

func (s *Stream) fromLeader(ctx context.Context, queries []Query) ([]Entry, error) {
	return s.ask(ctx, "STREAM.MSG.GET.", apiWindow, queries, func(m *nats.Msg) (Entry, error) {
		var reply struct {
			Error   *jetstream.APIError `json:"error"`
			Message struct {
				Subject string    `json:"subject"`
				Seq     uint64    `json:"seq"`
				Header  []byte    `json:"hdrs"`
				Data    []byte    `json:"data"`
				Time    time.Time `json:"time"`
			} `json:"message"`
		}
		if err := json.Unmarshal(m.Data, &reply); err != nil {
			return Entry{}, err
		}
		if reply.Error != nil {
			if reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
				return Entry{}, nil
			}
			return Entry{}, reply.Error
		}
		stored := reply.Message
		header, _ := nats.DecodeHeadersMsg(stored.Header) // none, or unreadable: then it is no tombstone
		return Entry{Key: s.Key(stored.Subject), Seq: stored.Seq, Time: stored.Time, Data: stored.Data, Deleted: IsTombstone(header)}, nil
	})
}

func (s *Stream) multiGet(ctx context.Context, keys []string) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	subjects := make([]string, len(keys))
	position := make(map[string]int, len(keys))
	for i, key := range keys {
		subjects[i], position[key] = s.prefix+key, i
	}
	chunks := slices.Collect(slices.Chunk(subjects, multiSize))
	return entries, s.wire.All(ctx, wire.Requests{
		Count: len(chunks), Window: 4,
		Request: func(i int, m *nats.Msg) {
			m.Subject, m.Data = s.api+"DIRECT.GET."+s.name, Encode(struct {
				Subjects []string `json:"multi_last"`
			}{chunks[i]})
		},
		Reply: func(_ int, m *nats.Msg) (bool, error) {
			switch status := wire.Status(m); {
			case m.Header.Get(jetstream.SubjectHeader) != "":
				entry, err := s.directEntry(m)
				if i, ok := position[entry.Key]; ok {
					entries[i] = entry
				}
				return true, err
			case status == endOfBatch && m.Header.Get("Nats-Num-Pending") == "0",
				status == notFound && m.Header.Get("Description") == "No Results":
				return false, nil
			}
			return false, errPartial
		},
	})
}
