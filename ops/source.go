package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// consumerLimit is short of what a consumer on a very large bucket can take to
// describe itself, so that the rest of a status still arrives.
const consumerLimit = 10 * time.Second

// A Source is one intake: the bucket of synced entities, a view's stream or an inbox.
type Source struct {
	Name string `json:"name"`
	Kind string `json:"kind"` // "bucket", "view" or "inbox"
	// Backlog counts the events whose outcome is not stored yet.
	Backlog uint64 `json:"backlog"`
	// Jobs counts the stored jobs that no instance has taken yet. One may cover many records.
	Jobs uint64 `json:"jobs"`
	// Oldest is when the oldest of either was written; zero if there is none.
	Oldest time.Time `json:"oldest,omitzero"`
	// Problem says why the backlog is unknown, if it is.
	Problem string `json:"problem,omitempty"`
}

// Describe returns the backlog in a few words, with its age as of now.
func (s Source) Describe(now time.Time) string {
	words := text.Count(s.Backlog) + " behind"
	switch {
	case s.Problem != "":
		return s.Problem
	case s.Backlog == 0 && s.Jobs == 0:
		return "no backlog"
	case s.Jobs > 0:
		words += ", " + text.Plural(s.Jobs, "job") + " queued"
	}
	if !s.Oldest.IsZero() {
		words += ", oldest " + text.Age(now.Sub(s.Oldest))
	}
	return words
}

// sourceOf returns a type's source, without its figures.
func (a *API) sourceOf(t core.Type) Source {
	if t.Kind == entityKind {
		return Source{Name: a.engine.Config().Bucket, Kind: "bucket"}
	}
	return Source{Name: t.Name, Kind: t.Kind}
}

func (a *API) sources(ctx context.Context) []Source {
	ctx, cancel := context.WithTimeout(ctx, consumerLimit)
	defer cancel()
	var queues []*queue.Queue
	var measuring sync.WaitGroup
	sources := make([]Source, len(a.engine.Types()))
	// The bucket comes first: "entity" sorts before "inbox" and "view".
	for _, t := range slices.SortedStableFunc(slices.Values(a.engine.Types()), func(x, y core.Type) int { return cmp.Compare(x.Kind, y.Kind) }) {
		if slices.Contains(queues, t.Queue) {
			continue
		}
		source := &sources[len(queues)]
		*source, queues = a.sourceOf(t), append(queues, t.Queue)
		measuring.Go(func() {
			a.measure(ctx, source, t.Queue)
			// An inbox that consumes a stream stores its events through a second queue.
			if intake := a.engine.Queue(t.Name + "-intake"); intake != nil && t.Kind == "inbox" {
				a.measure(ctx, source, intake)
			}
		})
	}
	measuring.Wait()
	return sources[:len(queues)]
}

// measure adds a queue's backlog to source.
func (a *API) measure(ctx context.Context, source *Source, l *queue.Queue) {
	add := func(total *uint64, stream, consumer string, held bool) error {
		count, oldest, err := a.unconsumed(ctx, stream, consumer, held)
		if *total += count; !oldest.IsZero() && (source.Oldest.IsZero() || oldest.Before(source.Oldest)) {
			source.Oldest = oldest
		}
		return err
	}
	// A job that is held may only be asleep until it is due.
	if err := add(&source.Jobs, a.engine.Env().Jobs.Name(), l.Name, false); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		source.Problem = "cannot read its jobs: " + err.Error()
	}
	for _, from := range l.Sources() {
		switch err := add(&source.Backlog, from.Stream, from.Consumer, true); {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			source.Problem = "stream " + from.Stream + " does not exist: create it, or correct its name"
		case errors.Is(err, jetstream.ErrConsumerNotFound):
			source.Problem = "consumer " + from.Consumer + " does not exist; a running instance creates it"
		case err != nil:
			source.Problem = "cannot read consumer " + from.Consumer + ": " + err.Error()
		}
	}
}

// unconsumed counts the messages that a consumer has yet to deliver, and if held
// is set also those not acknowledged, and finds when the oldest was written.
func (a *API) unconsumed(ctx context.Context, streamName, name string, held bool) (count uint64, oldest time.Time, err error) {
	stream, err := a.engine.Env().JS.Stream(ctx, streamName)
	if err != nil {
		return 0, oldest, err
	}
	consumer, err := stream.Consumer(ctx, name)
	if err != nil {
		return 0, oldest, err
	}
	info := consumer.CachedInfo()
	count, after := info.NumPending, info.Delivered.Stream
	if held && info.NumAckPending > 0 {
		count, after = count+uint64(info.NumAckPending), info.AckFloor.Stream
	}
	if count == 0 {
		return 0, oldest, nil
	}
	filters := info.Config.FilterSubjects
	if len(filters) == 0 {
		filters = []string{cmp.Or(info.Config.FilterSubject, ">")}
	}
	oldest, err = store.Named(a.engine.Env().JS, a.engine.Wire(), streamName).FirstWritten(ctx, after+1, filters...)
	return count, oldest, err
}
