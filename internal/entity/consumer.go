package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	maxAckPending = 32_000
	// consumerLimit is generous because a consumer on a large stream is slow to create or describe.
	consumerLimit = 2 * time.Minute
)

// consumer is what we know of the durable consumer on the source.
type consumer struct {
	// created is in Unix nanoseconds.
	created atomic.Int64
	pass    firstPass

	mu       sync.Mutex
	prepared bool
}

// startedOver reports whether the work's revision, which was sent before, has come again from a
// new consumer. Another program may have had the old one, so what is downstream is unknown.
func (c *consumer) startedOver(w *work) bool {
	return len(w.item.Deliveries) > 0 && w.written.UnixNano() < c.created.Load()
}

func (s *Syncer) declareConsumer() {
	s.consumer.pass.clean = make(chan int64, 1)
	s.queue.Consume(queue.Source{
		Stream: s.source.Name(), Consumer: s.config.Consumer, AckWait: s.ackWait(), Reloadable: true,
		Prepare: s.prepare, Disturbed: s.consumer.pass.disturb,
		Route: func(m *intake.Message) (string, any) {
			s.consumer.pass.count(m)
			return s.source.Key(m.Subject), nil
		},
	})
	s.engine.Go(s.recordCleanPasses)
	s.engine.Go(func(stop, _ context.Context) {
		// Nothing tells us when another program resets the consumer under us.
		for retry.Sleep(stop, 3*s.config.Lease) {
			ctx, cancel := s.env.WhileConnected(stop, consumerLimit)
			if err := s.prepare(ctx); err != nil {
				s.log.Debug("could not check the consumer", "error", err.Error())
			}
			cancel()
		}
	})
}

func (s *Syncer) ackWait() time.Duration { return 3 * s.config.Lease }

func (s *Syncer) filter(kind *Kind) string { return s.source.Subject(kind.Prefix + ">") }

func (s *Syncer) filters(kinds []*Kind) []string {
	filters := make([]string, len(kinds))
	for i, kind := range kinds {
		filters[i] = s.filter(kind)
	}
	return filters
}

// wanted returns the filters of all live instances, which differ in a rolling deploy.
func (s *Syncer) wanted(ctx context.Context) ([]string, error) {
	instances, err := s.engine.Instances(ctx)
	if err != nil {
		return nil, err
	}
	filters := s.filters(s.kinds)
	for _, instance := range instances {
		for _, filter := range instance.Follows {
			if filter, ours := s.source.Adopt(filter); ours {
				filters = append(filters, filter)
			} else if !s.consumer.prepared {
				return nil, fmt.Errorf("a running program named %q syncs another bucket: stop it, or choose another name", s.config.Name)
			}
		}
	}
	slices.Sort(filters)
	return slices.Compact(filters), nil
}

// unfiltered returns the names of the kinds that a consumer does not deliver.
func (s *Syncer) unfiltered(config jetstream.ConsumerConfig) (names []string) {
	for i, filter := range s.filters(s.kinds) {
		if config.FilterSubject != filter && !slices.Contains(config.FilterSubjects, filter) {
			names = append(names, s.kinds[i].Name)
		}
	}
	return names
}

func (s *Syncer) configure(config *jetstream.ConsumerConfig, filters []string) {
	config.FilterSubject, config.FilterSubjects = "", filters
	config.AckWait, config.BackOff, config.MaxDeliver, config.MaxAckPending = s.ackWait(), nil, -1, maxAckPending
	config.MaxRequestBatch, config.MaxRequestExpires, config.MaxRequestMaxBytes = 0, 0, 0
	config.HeadersOnly, config.InactiveThreshold = false, 0
	config.Metadata = map[string]string{component.OwnerKey: s.config.Name}
}

func (s *Syncer) consumerInfo(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	found, err := s.env.JS.Consumer(ctx, s.source.Name(), s.config.Consumer)
	if err != nil {
		return nil, store.Failed("read the consumer of", s.source.Name(), err)
	}
	return found.CachedInfo(), nil
}

// prepare creates the consumer, or takes it over. The scan that makes up for what
// the consumer will not deliver is stored first, so that no crash can lose it.
func (s *Syncer) prepare(ctx context.Context) error {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	source, err := s.source.Open(ctx)
	if err != nil {
		return err
	}
	if s.markers != nil {
		if _, err := s.markers.Open(ctx); err != nil {
			return err
		}
	}
	filters, err := s.wanted(ctx)
	if err != nil {
		return err
	}
	info, err := s.consumerInfo(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		info, err = s.createConsumer(ctx, source, filters)
	} else if err == nil {
		err = s.adoptConsumer(ctx, info, filters)
	}
	if err != nil {
		return err
	}
	s.consumer.prepared = true
	s.consumer.created.Store(info.Created.UnixNano())
	return nil
}

func (s *Syncer) createConsumer(ctx context.Context, source *jetstream.StreamInfo, filters []string) (*jetstream.ConsumerInfo, error) {
	// With history 1 the server keeps no list of keys for the first pass, and so skips none.
	if source.Config.MaxMsgsPerSubject != 1 {
		if _, err := s.start(ctx, scan{Cause: CauseFirstPass, Through: source.State.LastSeq}); err != nil {
			return nil, err
		}
	}
	config := jetstream.ConsumerConfig{
		Durable: s.config.Consumer, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckExplicitPolicy,
	}
	s.configure(&config, filters)
	created, err := intake.WithinLimits(ctx, s.env.JS.CreateConsumer, s.source.Name(), config)
	if err != nil {
		return nil, store.Failed("create the consumer of", s.source.Name(), err)
	}
	s.consumer.pass.begin(created.CachedInfo(), source.State.LastSeq)
	return created.CachedInfo(), nil
}

func (s *Syncer) adoptConsumer(ctx context.Context, info *jetstream.ConsumerInfo, filters []string) error {
	if err := component.CheckOwner(info, s.config.Name); err != nil {
		return err
	}
	config := info.Config
	owner, added := config.Metadata[component.OwnerKey], s.unfiltered(config)
	// Only an instance that has a type may add its filter, since only that one knows to backfill it.
	filters = slices.DeleteFunc(filters, func(filter string) bool {
		return !slices.Contains(config.FilterSubjects, filter) && !slices.Contains(s.filters(s.kinds), filter)
	})
	var err error
	switch {
	case config.AckPolicy != jetstream.AckExplicitPolicy:
		return fmt.Errorf("consumer %s does not use explicit acks: delete it, or choose another name", s.config.Consumer)
	case owner == "":
		s.log.Info("taking the consumer over, and sending every record again", "consumer", s.config.Consumer)
		_, err = s.start(ctx, scan{Cause: CauseTakeover})
	case len(added) > 0:
		s.log.Info("backfilling new types", "types", strings.Join(added, ","))
		_, err = s.start(ctx, scan{Cause: CauseNewType, Types: added})
	case len(config.FilterSubjects) <= len(filters) && config.MaxDeliver < 0 && (s.consumer.prepared || config.AckWait == s.ackWait()):
		return nil
	}
	if err != nil {
		return err
	}
	s.configure(&config, filters)
	_, err = intake.WithinLimits(ctx, s.env.JS.UpdateConsumer, s.source.Name(), config)
	return store.Failed("update the consumer of", s.source.Name(), err)
}
