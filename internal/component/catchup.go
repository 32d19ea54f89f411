package component

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
)

// CatchUp returns the consumer's progress while it has messages left that are older than itself, and else zeros.
// It goes by what the server knows, so no crash can leave it wrong.
func (c Consumer) CatchUp(ctx context.Context) (done, total uint64, err error) {
	stream, err := c.Engine.Env().JS.Stream(ctx, c.Stream)
	if err != nil {
		return 0, 0, store.Failed("open", c.Stream, err)
	}
	consumer, err := stream.Consumer(ctx, c.Name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, store.Failed("read the consumer of", c.Stream, err)
	}
	info := consumer.CachedInfo()
	unacknowledged := uint64(info.NumAckPending)
	if info.NumPending+unacknowledged == 0 {
		return 0, 0, nil
	}
	subjects := c.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		next, err := stream.GetMsg(ctx, info.AckFloor.Stream+1, jetstream.WithGetMsgSubject(subject))
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, 0, store.Failed("read", c.Stream, err)
		}
		if err == nil && next.Time.Before(info.Created) {
			delivered := max(info.Delivered.Consumer, unacknowledged)
			return delivered - unacknowledged, delivered + info.NumPending, nil
		}
	}
	return 0, 0, nil
}
