package inbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/store"
)

// codeSubjectsOverlap refuses a stream for a subject that another takes.
const codeSubjectsOverlap jetstream.ErrorCode = 10065

// captured is how a subscription's messages are kept.
type captured struct {
	consumers []jetstream.Consumer
	// gap, if set, says why the consumers do not get all of them.
	gap string
}

// capture makes sure that streams keep the subject's messages for this inbox, as far as NATS allows.
func (s *subscription) capture(ctx context.Context) (found captured, _ error) {
	ctx, cancel := s.env.WhileConnected(ctx, 10*time.Second)
	defer cancel()
	streams, err := s.streams(ctx)
	if err != nil {
		return found, err
	}
	for _, stream := range streams {
		switch config := stream.CachedInfo().Config; {
		case config.Retention == jetstream.WorkQueuePolicy:
			found.gap = "stream " + config.Name + " is a work queue, whose messages are another reader's"
			continue
		case config.SubjectTransform != nil:
			found.gap = "stream " + config.Name + " stores them under other subjects"
			continue
		case !slices.ContainsFunc(config.Subjects, func(taken string) bool { return covers(taken, s.subject) }):
			found.gap = "stream " + config.Name + " takes only a part of the subject: subscribe to each part on its own"
		}
		consumer, err := s.consumer(ctx, stream)
		if err != nil {
			return found, store.Failed("create the consumer of", stream.CachedInfo().Config.Name, err)
		}
		found.consumers = append(found.consumers, consumer)
	}
	return found, nil
}

// streams returns those that take the subject, or a part of it. It creates one if there is none.
func (s *subscription) streams(ctx context.Context) ([]jetstream.Stream, error) {
	name := captureName(s.subject)
	own, err := s.env.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		own, err = s.createStream(ctx, name)
	}
	if err == nil {
		s.stream.MakeRoom(ctx, own.CachedInfo())
		return []jetstream.Stream{own}, nil
	} else if !store.HasCode(err, codeSubjectsOverlap) {
		return nil, store.Failed("set up", name, err)
	}
	var streams []jetstream.Stream
	names := s.env.JS.StreamNames(ctx, jetstream.WithStreamListSubject(s.subject))
	for _, name := range drain(names.Name()) {
		stream, err := s.env.JS.Stream(ctx, name)
		if err != nil {
			return nil, store.Failed("open", name, err)
		}
		streams = append(streams, stream)
	}
	if len(streams) == 0 || names.Err() != nil {
		return nil, fmt.Errorf("find the stream that takes the subject: %w", errors.Join(err, names.Err()))
	}
	return streams, nil
}

func drain(names <-chan string) (all []string) {
	for name := range names {
		all = append(all, name)
	}
	return all
}

func (s *subscription) createStream(ctx context.Context, name string) (stream jetstream.Stream, _ error) {
	inbox, err := s.stream.Open(ctx)
	if err != nil {
		return nil, err
	}
	err = store.Create(func(maxBytes int64, metadata map[string]string) (err error) {
		metadata["ratchet.format"] = "1"
		stream, err = s.env.JS.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{s.subject}, Metadata: metadata,
			// A message stays until every inbox that subscribes has stored it, and its publisher gets no answer from us.
			Retention: jetstream.InterestPolicy, NoAck: true,
			Storage: jetstream.FileStorage, Replicas: inbox.Config.Replicas, MaxBytes: maxBytes,
		})
		return err
	})
	return stream, err
}

func (s *subscription) consumer(ctx context.Context, stream jetstream.Stream) (jetstream.Consumer, error) {
	name := component.Name(s.engine, "inbox", s.name+"_"+shortHash(s.subject))
	consumer, err := stream.Consumer(ctx, name)
	if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return consumer, err
	}
	// What a stream had before the first run is not ours, as with any subscription.
	return intake.WithinLimits(ctx, s.env.JS.CreateConsumer, stream.CachedInfo().Config.Name, jetstream.ConsumerConfig{
		Durable: name, FilterSubject: s.subject, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: s.env.Lease.Length, MaxDeliver: -1, MaxAckPending: 1000,
		Metadata: map[string]string{component.OwnerKey: s.engine.Config().Name},
	})
}

// captureName depends on the subject alone, so that programs which subscribe to it share one stream.
func captureName(subject string) string {
	readable := strings.Map(func(r rune) rune {
		if store.ValidName(string(r)) {
			return r
		}
		return '_'
	}, subject)
	return fmt.Sprintf("RATCHET_SUBJECT_%.64s_%s", readable, shortHash(subject))
}

func shortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// covers reports whether every subject that matches narrow also matches wide.
func covers(wide, narrow string) bool {
	w, n := strings.Split(wide, "."), strings.Split(narrow, ".")
	for i := range min(len(w), len(n)) {
		if w[i] == ">" {
			return true
		}
		if n[i] == ">" || w[i] != "*" && w[i] != n[i] {
			return false
		}
	}
	return len(w) == len(n)
}
