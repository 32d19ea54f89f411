package store

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/wire"
)

const scanBatch, scanBytes = 5000, 2 << 20

// Scan visits pages of the entries that match filter, in the order of their sequences, beginning at from.
// It misses no key that is there throughout: one that is overwritten moves ahead, and may come twice.
// An entry that has just been removed may still come.
func (s *Stream) Scan(ctx context.Context, filter string, from uint64, visit func(page []Entry) error) error {
	info, err := s.Open(ctx)
	if err != nil {
		return err
	}
	return s.scan(ctx, s.layout.Load(), filter, max(from, 1), info.State.LastSeq, visit)
}

func (s *Stream) scan(ctx context.Context, l *layout, filter string, next, through uint64, visit func([]Entry) error) error {
	for {
		page, complete, err := s.batchFrom(ctx, l, filter, next)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			// Only the leader can say that there is no more.
			first, err := s.fromLeader(ctx, l, []Query{{Next: filter, Seq: next}})
			if err != nil || !first[0].found() {
				return err
			}
			page, complete = entriesOf(first), false
		}
		next = page[len(page)-1].Seq + 1
		if err := visit(page); err != nil || complete && next > through {
			return err
		}
	}
}

// batchFrom returns entries from any replica, and whether that has no more.
// It ignores a mirror's answer, since a mirror keeps what is removed from its origin.
func (s *Stream) batchFrom(ctx context.Context, l *layout, filter string, seq uint64) (page []Entry, complete bool, err error) {
	if !l.direct {
		return nil, false, nil
	}
	err = s.one(ctx, func(m *nats.Msg) {
		m.Subject, m.Data = s.api+"DIRECT.GET."+s.name, Encode(struct {
			Query
			Batch    int `json:"batch"`
			MaxBytes int `json:"max_bytes"`
		}{Query{Next: l.prefix + filter, Seq: seq}, scanBatch, scanBytes})
	}, func(m *nats.Msg) (bool, error) {
		if wire.Status(m) == endOfBatch {
			complete = m.Header.Get(pendingHeader) == "0"
			return false, nil
		}
		a, err := l.directAnswer(m)
		if a.from == s.name {
			page = append(page, a.Entry)
		}
		return a.found(), err
	})
	return page, complete, s.failed("scan", err)
}
