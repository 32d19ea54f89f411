package view

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/lane"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// maxAckPending lets several instances fill their lanes.
const maxAckPending = 20_000

// A lane key is one of these, followed by a model's ID or a dead letter's.
const (
	modelKey  = "model:"
	letterKey = "dead:"
)

// opened is a message after its envelope was read.
type opened struct {
	RawEvent
	err error
}

func (v *View[M]) source() lane.Source {
	return lane.Source{Stream: v.config.Stream, Consumer: v.ownName(), AckWait: v.ackWait(), Prepare: v.createConsumer, Route: v.route}
}

func (v *View[M]) ackWait() time.Duration { return max(v.engine.Config().Lease, time.Second) }

func (v *View[M]) createConsumer(ctx context.Context) error {
	_, err := v.engine.Env().JS.CreateOrUpdateConsumer(ctx, v.config.Stream, jetstream.ConsumerConfig{
		Durable: v.ownName(), FilterSubjects: v.config.Subjects, DeliverPolicy: jetstream.DeliverAllPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: v.ackWait(), MaxDeliver: -1, MaxAckPending: maxAckPending,
	})
	if err != nil {
		return fmt.Errorf("stream %s: %w", v.config.Stream, err)
	}
	return nil
}

func (v *View[M]) route(m *intake.Message) (key string, routed any) {
	e := v.open(messageOf(m))
	switch {
	case !v.knows(e.Type):
		v.counts.Count(telemetry.Skipped, 1)
		return "", nil
	case e.err != nil:
		return letterKey + letterID(e.ModelID, messageOf(m)), e
	default:
		return modelKey + e.ModelID, e
	}
}

func messageOf(m *intake.Message) Message { return Message{m.Subject, m.Header, m.Data} }

func (v *View[M]) open(m Message) (e *opened) {
	e = &opened{}
	defer retry.Recover(&e.err)
	var hasVersion bool
	if v.config.Envelope == nil {
		e.RawEvent, hasVersion, e.err = parseEnvelope(m.Data)
	} else {
		e.RawEvent, e.err = v.config.Envelope(m)
		hasVersion = e.Version != 0
	}
	if e.err == nil {
		e.err = checkEnvelope(e.RawEvent, hasVersion)
	}
	return e
}

// Rebuild has the view read its stream again from the start. It returns at once: the running instances do the
// work, and go on with it after a restart. Readers keep their models meanwhile, but new events wait their turn.
//
// It restores an emptied store, fills in a field or an event type that was added later, and replaces the values
// that a since corrected handler gave. It removes nothing, and can bring back only what the stream still holds.
func (v *View[M]) Rebuild(ctx context.Context) error {
	if v.err != nil {
		return v.err
	}
	if v.config.Stream == "" {
		return fmt.Errorf("view %s has no stream: pass its events to Apply again", v.config.Name)
	}
	stream, err := v.engine.Env().JS.Stream(ctx, v.config.Stream)
	if err != nil {
		return fmt.Errorf("stream %s: %w", v.config.Stream, err)
	}
	// Deleting the consumer of an interest stream would also delete the events that it has yet to take.
	if stream.CachedInfo().Config.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("stream %s drops events once they are acknowledged, so there is nothing to rebuild from", v.config.Stream)
	}
	if err := stream.DeleteConsumer(ctx, v.ownName()); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return fmt.Errorf("stream %s: %w", v.config.Stream, err)
	}
	return v.createConsumer(ctx)
}
