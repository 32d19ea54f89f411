package component

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// OwnerKey in a consumer's metadata names its program. Other software that configures the consumer wipes it.
const OwnerKey = "ratchet.program"

// CheckOwner refuses a consumer that names another program: the two would each get a part of the messages.
func CheckOwner(consumer *jetstream.ConsumerInfo, program string) error {
	if owner := consumer.Config.Metadata[OwnerKey]; owner != "" && owner != program {
		return fmt.Errorf("consumer %s belongs to the program %q: choose another name", consumer.Name, owner)
	}
	return nil
}

// Consumer is a durable consumer that reads a user's stream from its start.
type Consumer struct {
	Engine        *core.Engine
	Stream, Name  string
	Subjects      []string
	AckWait       time.Duration
	MaxAckPending int
}

// Source feeds a queue from the consumer, which it creates or updates, and reports the events that
// the stream drops unread. Call it once, before Run.
func (c Consumer) Source(route func(*intake.Message) (key string, routed any)) queue.Source {
	drops := c.watchDrops()
	return queue.Source{Stream: c.Stream, Consumer: c.Name, AckWait: c.AckWait, Route: route, Prepare: func(ctx context.Context) error {
		if _, err := c.open(ctx); err != nil {
			return err
		}
		if err := c.create(ctx); err != nil {
			return err
		}
		drops.check(ctx) // before any redelivery blurs the count
		return nil
	}}
}

// Rewind makes the consumer anew, so that it delivers everything again.
func (c Consumer) Rewind(ctx context.Context) error {
	stream, err := c.open(ctx)
	if err != nil {
		return err
	}
	// Deleting the consumer of an interest stream would also delete the events that it has yet to take.
	if stream.CachedInfo().Config.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("stream %s drops events once they are acknowledged, so there is nothing to rebuild from", c.Stream)
	}
	if err := stream.DeleteConsumer(ctx, c.Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return store.Failed("delete the consumer of", c.Stream, err)
	}
	return c.create(ctx)
}

// open returns the stream, once it has checked that the consumer can work and is ours to change.
func (c Consumer) open(ctx context.Context) (jetstream.Stream, error) {
	stream, err := c.Engine.Env().JS.Stream(ctx, c.Stream)
	if err != nil {
		return nil, store.Failed("open", c.Stream, err)
	}
	for _, subject := range c.Subjects {
		if err := checkSubject(ctx, stream, subject); err != nil {
			return nil, err
		}
	}
	existing, err := stream.Consumer(ctx, c.Name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return stream, nil
	} else if err != nil {
		return nil, store.Failed("read the consumer of", c.Stream, err)
	}
	return stream, CheckOwner(existing.CachedInfo(), c.Engine.Config().Name)
}

func (c Consumer) create(ctx context.Context) error {
	_, err := intake.WithinLimits(ctx, c.Engine.Env().JS.CreateOrUpdateConsumer, c.Stream, jetstream.ConsumerConfig{
		Durable: c.Name, FilterSubjects: c.Subjects, DeliverPolicy: jetstream.DeliverAllPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: c.AckWait, MaxDeliver: -1, MaxAckPending: c.MaxAckPending,
		Metadata: map[string]string{OwnerKey: c.Engine.Config().Name},
	})
	return store.Failed("create the consumer of", c.Stream, err)
}

// checkSubject refuses a filter that would never deliver anything, which the server accepts.
func checkSubject(ctx context.Context, stream jetstream.Stream, filter string) error {
	config := stream.CachedInfo().Config
	if config.Mirror != nil || len(config.Sources) > 0 || config.SubjectTransform != nil || // it may hold any subject
		slices.ContainsFunc(config.Subjects, func(subject string) bool { return overlap(subject, filter) }) {
		return nil
	}
	// It may still hold messages of a subject that it no longer takes.
	_, err := stream.GetLastMsgForSubject(ctx, filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return fmt.Errorf("the subject %q matches nothing in stream %s, which takes %s", filter, config.Name, strings.Join(config.Subjects, ", "))
	}
	return store.Failed("read", config.Name, err)
}

// overlap reports whether some subject matches both patterns.
func overlap(a, b string) bool {
	x, y := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(x), len(y)) {
		if x[i] == ">" || y[i] == ">" {
			return true
		}
		if x[i] != y[i] && x[i] != "*" && y[i] != "*" {
			return false
		}
	}
	return len(x) == len(y)
}
