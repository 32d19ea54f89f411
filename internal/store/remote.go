package store

// A leaf node closes its whole link on a reply above max_payload. The leader's reply with a value is a third larger
// than the value, and its list of keys has no bound. So here, what is large comes by direct gets, which add only
// a header, and the leader is asked only whether those were up to date.

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// envelope is room for all of a reply but its value or its keys.
	envelope = 16 << 10
	// longestKey is the server's limit on a protocol line.
	longestKey = 4 << 10

	catchUpLimit = 5 * time.Second
)

var errLagging = errors.New("no replica that answers has caught up with the leader")

func (s *Stream) room() int { return int(s.js.Conn().MaxPayload()) - envelope }

// FirstWritten returns about when the first message at or after seq that matches a filter was written. It is zero
// if there is none, and also if the question could close a leaf node's link.
func (s *Stream) FirstWritten(ctx context.Context, seq uint64, filters ...string) (first time.Time, err error) {
	l, err := s.opened(ctx)
	if err != nil || !l.direct && s.remote(l) {
		return first, err
	}
	queries := make([]Query, len(filters))
	for i, filter := range filters {
		queries[i] = Query{Next: filter, Seq: seq}
	}
	answers, err := s.fromAny(ctx, l, queries)
	for _, a := range answers {
		if a.found() && (first.IsZero() || a.Time.Before(first)) {
			first = a.Time
		}
	}
	return first, err
}

// confirmLarge settles the doubted answers whose value may be too large to ask the leader for, and returns the rest.
func (s *Stream) confirmLarge(ctx context.Context, l *layout, queries []Query, answers []answer, doubted []int) (rest []int, err error) {
	var missing, large []int
	var missingKeys []string
	for _, i := range doubted {
		switch a := answers[i]; {
		case len(a.Data) > s.room()/4*3 && a.found():
			// A message never changes, so one that was asked for by its sequence is as good from anywhere.
			if queries[i].Last != "" {
				large = append(large, i)
			}
		case !a.found() && queries[i].Last != "":
			missing, missingKeys = append(missing, i), append(missingKeys, queries[i].Last)
		default:
			rest = append(rest, i)
		}
	}
	counts, err := s.count(ctx, l, missingKeys...)
	if err != nil {
		return nil, err
	}
	for n, i := range missing {
		if counts[n].Total > 0 {
			large = append(large, i) // for all that we know
		}
	}
	for _, i := range large {
		if answers[i], err = s.caughtUp(ctx, l, queries[i].Last); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

// caughtUp reads a key from a replica that has reached the sequence which the leader is at now.
func (s *Stream) caughtUp(ctx context.Context, l *layout, key string) (answer, error) {
	var reached uint64
	for began := time.Now(); time.Since(began) < catchUpLimit; retry.Sleep(ctx, time.Since(began)/8) {
		counts, err := s.count(ctx, l, key)
		if err != nil || counts[0].Total == 0 {
			return answer{}, err
		}
		if reached == 0 {
			reached = counts[0].State.LastSeq
		}
		var last answer
		var upTo uint64
		err = s.one(ctx, func(m *nats.Msg) { s.multiRequest(l, m, key) }, func(m *nats.Msg) (more bool, err error) {
			if m.Header.Get(jetstream.SubjectHeader) == "" {
				upTo, _ = strconv.ParseUint(m.Header.Get(upToHeader), 10, 64) // absent after a miss
				return false, nil
			}
			last, err = l.directAnswer(m)
			return true, err
		})
		if err != nil || last.from == s.name && upTo >= reached {
			return last, s.failed("read", err)
		}
	}
	return answer{}, s.failed("read", errLagging)
}

// walk lists keys by reading their messages.
func (s *Stream) walk(ctx context.Context, l *layout, filter string, through uint64, visit func(key string)) error {
	var keys []string
	err := s.scan(ctx, l, filter, 1, through, func(page []Entry) error {
		for _, entry := range page {
			keys = append(keys, entry.Key)
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		visit(key)
	}
	return nil
}
