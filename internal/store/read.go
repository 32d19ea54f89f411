package store

import (
	"context"
	"errors"
	"slices"
)

// A server before 2.15 answers a multi-get by scanning every block between the oldest and the newest key that it
// finds. So it gets one only for many keys, and after a run of misses such as a backfill's.
const (
	manyKeys    = 16
	runOfMisses = 500
)

// Query picks one message: the last one of key Last, or the first one of key Next at or after Seq.
// Either key may hold wildcards.
type Query struct {
	Last string `json:"last_by_subj,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
	Seq  uint64 `json:"seq,omitempty"`
}

// Consistent reports whether Get is as fresh as GetFresh. It is not for a stream that allows direct gets,
// even with one replica: a mirror of the stream answers them too.
func (s *Stream) Consistent() bool {
	l := s.layout.Load()
	return l.known && !l.direct
}

// Get returns the last entry of each key, in order. Keys must be distinct and hold no wildcards.
// A lagging replica or mirror may answer, so act on the result only through a conditional write.
func (s *Stream) Get(ctx context.Context, keys ...string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	l, err := s.opened(ctx)
	if err != nil {
		return nil, err
	}
	answers, err := s.getAny(ctx, l, keys)
	if slices.ContainsFunc(answers, answer.found) {
		s.misses.Store(0)
	} else {
		s.misses.Add(int64(len(keys)))
	}
	return entriesOf(answers), err
}

func (s *Stream) getAny(ctx context.Context, l *layout, keys []string) ([]answer, error) {
	if l.direct && (l.recent && len(keys) > 1 || len(keys) >= manyKeys && s.misses.Load() >= runOfMisses) {
		if answers, err := s.multiGet(ctx, l, keys); !errors.Is(err, errPartial) {
			return answers, err
		}
	}
	return s.fromAny(ctx, l, lastOf(keys))
}

// GetFresh is Get that sees every write acknowledged before the call.
func (s *Stream) GetFresh(ctx context.Context, keys ...string) ([]Entry, error) {
	if l := s.layout.Load(); s.single(l) && l.recent {
		// A miss does not say who answered, but a hit in the same batch does.
		answers, err := s.multiGet(ctx, l, keys, EpochKey)
		if err == nil {
			return s.confirm(ctx, l, lastOf(keys), answers)
		} else if !errors.Is(err, errPartial) {
			return make([]Entry, len(keys)), err
		}
	}
	return s.Fetch(ctx, lastOf(keys)...)
}

// Fetch answers queries, in order, as freshly as GetFresh.
func (s *Stream) Fetch(ctx context.Context, queries ...Query) ([]Entry, error) {
	if len(queries) == 0 {
		return nil, nil
	}
	l, err := s.opened(ctx)
	if err != nil {
		return nil, err
	}
	if !l.direct || !s.single(l) && !s.remote(l) {
		answers, err := s.fromLeader(ctx, l, queries)
		return entriesOf(answers), err
	}
	answers, err := s.fromReplica(ctx, l, queries)
	if err != nil {
		return nil, err
	}
	return s.confirm(ctx, l, queries, answers)
}

// single reports whether a direct answer that bears the stream's name is the leader's.
func (s *Stream) single(l *layout) bool { return s.own && l.direct && !l.replicated }

// confirm replaces the direct answers that may be out of date.
func (s *Stream) confirm(ctx context.Context, l *layout, queries []Query, answers []answer) ([]Entry, error) {
	var doubted []int
	for i, a := range answers {
		if !s.single(l) || a.from != s.name {
			doubted = append(doubted, i)
		}
	}
	if len(doubted) > 0 && s.remote(l) {
		var err error
		if doubted, err = s.confirmLarge(ctx, l, queries, answers, doubted); err != nil {
			return nil, err
		}
	}
	fresh, err := s.fromLeader(ctx, l, pick(queries, doubted))
	for n, i := range doubted {
		answers[i] = fresh[n]
	}
	return entriesOf(answers), err
}

func pick[T any](all []T, positions []int) []T {
	picked := make([]T, len(positions))
	for n, i := range positions {
		picked[n] = all[i]
	}
	return picked
}

func lastOf(keys []string) []Query {
	queries := make([]Query, len(keys))
	for i, key := range keys {
		queries[i].Last = key
	}
	return queries
}

func entriesOf(answers []answer) []Entry {
	entries := make([]Entry, len(answers))
	for i, a := range answers {
		entries[i] = a.Entry
	}
	return entries
}
