package queue

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/wire"
)

// Unacknowledged returns how many source messages are still to come, or are held by any instance.
func (q *Queue) Unacknowledged(ctx context.Context) (count uint64, err error) {
	if !q.env.JS.Conn().IsConnected() {
		return 0, wire.ErrDisconnected
	}
	for _, source := range q.sources {
		consumer, err := q.env.JS.Consumer(ctx, source.Stream, source.Consumer)
		if err != nil {
			return 0, err
		}
		count += consumer.CachedInfo().NumPending + uint64(consumer.CachedInfo().NumAckPending)
	}
	return count, nil
}

// Oldest returns when the oldest source message that this instance holds was written, or, if that is earlier,
// the last one that it got with more behind it. It is zero if there is neither, and costs no request.
func (q *Queue) Oldest() (oldest time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	older := func(m *intake.Message) {
		if m != nil && (oldest.IsZero() || m.Time.Before(oldest)) {
			oldest = m.Time
		}
	}
	for _, f := range q.feeds {
		if f.Route == nil {
			continue
		}
		older(f.latest)
		for r := range f.held {
			older(r.message)
		}
	}
	return oldest
}
