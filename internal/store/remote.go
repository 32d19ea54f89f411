package store

// A leaf node closes its whole link on a reply above max_payload. The leader's reply with a value is a third larger
// than the value, and its list of keys has no bound. So here, what is large comes by direct gets, which add only
// a header, and the leader is asked only whether those were up to date.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/wire"
)

const (
	// envelope is room for all of a reply but its value or its keys.
	envelope = 16 << 10
	// longestKey is the server's limit on a protocol line.
	longestKey = 4 << 10

	walkBatch, walkBytes = 5000, 4 << 20
	catchUpLimit         = 5 * time.Second
)

var errLagging = errors.New("no replica that answers has caught up with the leader")

func (s *Stream) room() int { return int(s.js.Conn().MaxPayload()) - envelope }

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

// walk lists keys by reading their messages in order. An overwritten key only moves ahead, so none is missed.
// A key that was removed after the stream reached through may be listed.
func (s *Stream) walk(ctx context.Context, l *layout, filter string, through uint64) ([]string, error) {
	keys := map[string]struct{}{}
	for next := uint64(1); ; {
		batch, complete, err := s.batchFrom(ctx, l, filter, next)
		if err != nil {
			return nil, err
		}
		if len(batch) == 0 {
			// Only the leader can say that there is no more.
			batch, err = s.fromLeader(ctx, l, []Query{{Next: filter, Seq: next}})
			if err != nil || !batch[0].found() {
				return slices.Collect(maps.Keys(keys)), err
			}
			complete = false
		}
		for _, a := range batch {
			keys[a.Key], next = struct{}{}, a.Seq+1
		}
		if complete && next > through {
			return slices.Collect(maps.Keys(keys)), nil
		}
	}
}

// batchFrom returns messages without their values, and whether the replica has no more. It ignores
// a mirror's answer, since a mirror keeps what is removed from its origin.
func (s *Stream) batchFrom(ctx context.Context, l *layout, filter string, seq uint64) (batch []answer, complete bool, err error) {
	err = s.one(ctx, func(m *nats.Msg) {
		m.Subject, m.Data = s.api+"DIRECT.GET."+s.name, Encode(struct {
			Query
			Batch    int `json:"batch"`
			MaxBytes int `json:"max_bytes"`
		}{Query{Next: l.prefix + filter, Seq: seq}, walkBatch, walkBytes})
	}, func(m *nats.Msg) (bool, error) {
		if wire.Status(m) == endOfBatch {
			complete = m.Header.Get(pendingHeader) == "0"
			return false, nil
		}
		a, err := l.directAnswer(m)
		if a.from == s.name {
			a.Data = nil
			batch = append(batch, a)
		}
		return a.found(), err
	})
	return batch, complete, s.failed("list", err)
}
