package intake

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
)

// Server error codes that nats.go does not name.
const (
	codeMaxAckPendingTooHigh     jetstream.ErrorCode = 10121
	codeInactiveThresholdTooHigh jetstream.ErrorCode = 10153
)

// WithinLimits creates or updates a consumer with put, such as a JetStream's CreateConsumer.
// It lowers the settings that are above a limit of the server, the account or the stream.
func WithinLimits(
	ctx context.Context, put func(context.Context, string, jetstream.ConsumerConfig) (jetstream.Consumer, error),
	stream string, config jetstream.ConsumerConfig,
) (jetstream.Consumer, error) {
	for {
		consumer, err := put(ctx, stream, config)
		switch {
		case store.HasCode(err, codeMaxAckPendingTooHigh) && config.MaxAckPending > 1:
			config.MaxAckPending /= 2 // only the error's wording has the limit
		case store.HasCode(err, codeInactiveThresholdTooHigh) && config.InactiveThreshold > 0:
			config.InactiveThreshold = 0 // the stream's own
		default:
			return consumer, err
		}
	}
}
