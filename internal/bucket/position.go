package bucket

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/component"
)

// Position is how far the consumer has come.
type Position struct {
	// Done is the revision up to which it will deliver nothing more.
	Done uint64
	// Pending counts what it has yet to deliver.
	Pending uint64
	// Ours says that it is set up by this program, for all of this instance's prefixes.
	Ours bool

	// Created is when the bucket was made, or zero for a mirror, whose revisions are older than it is.
	Created time.Time
	// Expires says that the bucket drops keys by their age.
	Expires bool
}

// Position asks for the consumer's position, which can take long on a large bucket.
func (r *Reader) Position(ctx context.Context) (Position, error) {
	ctx, cancel := r.env.WhileConnected(ctx, consumerLimit)
	defer cancel()
	source, err := r.Stream.Open(ctx)
	if err != nil {
		return Position{}, err
	}
	info, err := r.consumerInfo(ctx)
	if err != nil {
		return Position{}, err
	}
	p := Position{
		Done: info.AckFloor.Stream, Pending: info.NumPending, Expires: source.Config.MaxAge > 0,
		Ours: info.Config.Metadata[component.OwnerKey] == r.config.Name && len(r.unfiltered(info.Config)) == 0,
	}
	if source.Config.Mirror == nil {
		p.Created = source.Created
	}
	// Redelivered events are not waited for: NATS 2.11 keeps one pending for good if its key is purged meanwhile.
	if info.NumAckPending <= info.NumRedelivered {
		p.Done = info.Delivered.Stream
		if info.NumPending == 0 {
			p.Done = max(p.Done, source.State.LastSeq)
		}
	}
	return p, nil
}
