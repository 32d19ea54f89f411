// Package bucket reads the source bucket: through the durable consumer that all instances share, and by scans.
package bucket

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
	"github.com/ratchet/ratchet/internal/core"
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

// Gap is a reason why the consumer may not deliver all that has to be synced.
type Gap int

// The gaps.
const (
	// FirstPass is for a new consumer: the server skips a key for good whenever it cannot serve a pull.
	FirstPass Gap = iota
	// Takeover says that another program has had the consumer, so that what is downstream is unknown.
	Takeover
	// NewType says that a filter is added, which does not rewind the consumer.
	NewType
)

// Reader reads the keys of some prefixes.
type Reader struct {
	Stream *store.Stream
	// Needs, if set, is another bucket without which no work can start.
	Needs *store.Stream
	// Before is called before the consumer is first used or checked. OnGap is called before the consumer is changed,
	// so that no crash can lose it. through is the source's last revision.
	Before func(context.Context) error
	OnGap  func(ctx context.Context, gap Gap, through uint64) error

	engine   *core.Engine
	config   core.Config
	env      queue.Env
	prefixes []string
	// created is in Unix nanoseconds.
	created atomic.Int64

	mu       sync.Mutex
	prepared bool
}

// NewReader returns a reader of the engine's bucket. It does no I/O.
func NewReader(e *core.Engine) *Reader {
	return &Reader{Stream: store.Bucket(e.Env().JS, e.Wire(), e.Config().Bucket), engine: e, config: e.Config(), env: e.Env()}
}

// Follow adds a prefix to the consumer's.
func (r *Reader) Follow(prefix string) {
	r.prefixes = append(r.prefixes, prefix)
	r.engine.Follow(r.Stream.Subject(prefix + ">"))
}

// Feed has the consumer feed q, by source key.
func (r *Reader) Feed(q *queue.Queue) {
	q.Consume(queue.Source{
		Stream: r.Stream.Name(), Consumer: r.config.Consumer, AckWait: r.ackWait(), Reloadable: true, Prepare: r.prepare,
		Route: func(m *intake.Message) (string, any) { return r.Stream.Key(m.Subject), nil },
	})
	r.engine.Go(func(stop, _ context.Context) {
		// Nothing tells us when another program resets the consumer under us.
		for retry.Sleep(stop, 3*r.config.Lease) {
			ctx, cancel := r.env.WhileConnected(stop, consumerLimit)
			if err := r.prepare(ctx); err != nil {
				r.env.Log.Debug("could not check the consumer", "error", err.Error())
			}
			cancel()
		}
	})
}

// ConsumerCreated returns when the consumer was made, or a time long ago until it has been found.
func (r *Reader) ConsumerCreated() time.Time { return time.Unix(0, r.created.Load()) }

func (r *Reader) ackWait() time.Duration { return 3 * r.config.Lease }

func (r *Reader) filters(prefixes []string) []string {
	filters := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		filters[i] = r.Stream.Subject(prefix + ">")
	}
	return filters
}

// wanted returns the filters of all live instances, which differ in a rolling deploy.
func (r *Reader) wanted(ctx context.Context) ([]string, error) {
	instances, err := r.engine.Instances(ctx)
	if err != nil {
		return nil, err
	}
	filters := r.filters(r.prefixes)
	for _, instance := range instances {
		for _, filter := range instance.Follows {
			if filter, ours := r.Stream.Adopt(filter); ours {
				filters = append(filters, filter)
			} else if !r.prepared {
				return nil, fmt.Errorf("a running program named %q syncs another bucket: stop it, or choose another name", r.config.Name)
			}
		}
	}
	slices.Sort(filters)
	return slices.Compact(filters), nil
}

// unfiltered returns the prefixes that a consumer does not deliver.
func (r *Reader) unfiltered(config jetstream.ConsumerConfig) (prefixes []string) {
	for i, filter := range r.filters(r.prefixes) {
		if config.FilterSubject != filter && !slices.Contains(config.FilterSubjects, filter) {
			prefixes = append(prefixes, r.prefixes[i])
		}
	}
	return prefixes
}

func (r *Reader) configure(config *jetstream.ConsumerConfig, filters []string) {
	config.FilterSubject, config.FilterSubjects = "", filters
	config.AckWait, config.BackOff, config.MaxDeliver, config.MaxAckPending = r.ackWait(), nil, -1, maxAckPending
	config.MaxRequestBatch, config.MaxRequestExpires, config.MaxRequestMaxBytes = 0, 0, 0
	config.HeadersOnly, config.InactiveThreshold = false, 0
	config.Metadata = map[string]string{component.OwnerKey: r.config.Name}
}

func (r *Reader) consumerInfo(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	found, err := r.env.JS.Consumer(ctx, r.Stream.Name(), r.config.Consumer)
	if err != nil {
		return nil, store.Failed("read the consumer of", r.Stream.Name(), err)
	}
	return found.CachedInfo(), nil
}

// prepare creates the consumer, or takes it over.
func (r *Reader) prepare(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	source, err := r.Stream.Open(ctx)
	if err != nil {
		return err
	}
	if r.Needs != nil {
		if _, err := r.Needs.Open(ctx); err != nil {
			return err
		}
	}
	if err := r.Before(ctx); err != nil {
		return err
	}
	filters, err := r.wanted(ctx)
	if err != nil {
		return err
	}
	info, err := r.consumerInfo(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		info, err = r.createConsumer(ctx, source, filters)
	} else if err == nil {
		err = r.adoptConsumer(ctx, info, filters)
	}
	if err != nil {
		return err
	}
	r.prepared = true
	r.created.Store(info.Created.UnixNano())
	return nil
}

func (r *Reader) createConsumer(ctx context.Context, source *jetstream.StreamInfo, filters []string) (*jetstream.ConsumerInfo, error) {
	// With history 1 the server keeps no list of keys for the first pass, and so skips none.
	if source.Config.MaxMsgsPerSubject != 1 && source.State.Msgs > 0 {
		if err := r.OnGap(ctx, FirstPass, source.State.LastSeq); err != nil {
			return nil, err
		}
	}
	config := jetstream.ConsumerConfig{
		Durable: r.config.Consumer, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckExplicitPolicy,
	}
	r.configure(&config, filters)
	created, err := intake.WithinLimits(ctx, r.env.JS.CreateConsumer, r.Stream.Name(), config)
	if err != nil {
		return nil, store.Failed("create the consumer of", r.Stream.Name(), err)
	}
	return created.CachedInfo(), nil
}

func (r *Reader) adoptConsumer(ctx context.Context, info *jetstream.ConsumerInfo, filters []string) error {
	if err := component.CheckOwner(info, r.config.Name); err != nil {
		return err
	}
	config := info.Config
	owner, added := config.Metadata[component.OwnerKey], r.unfiltered(config)
	// Only an instance that has a type may add its filter, since only that one knows to backfill it.
	filters = slices.DeleteFunc(filters, func(filter string) bool {
		return !slices.Contains(config.FilterSubjects, filter) && !slices.Contains(r.filters(r.prefixes), filter)
	})
	var err error
	switch {
	case config.AckPolicy != jetstream.AckExplicitPolicy:
		return fmt.Errorf("consumer %s does not use explicit acks: delete it, or choose another name", r.config.Consumer)
	case owner == "":
		r.env.Log.Info("taking the consumer over, and sending every record again", "consumer", r.config.Consumer)
		err = r.OnGap(ctx, Takeover, 0)
	case len(added) > 0:
		r.env.Log.Info("backfilling new types", "prefixes", strings.Join(added, ","))
		err = r.OnGap(ctx, NewType, 0)
	case len(config.FilterSubjects) <= len(filters) && config.MaxDeliver < 0 && (r.prepared || config.AckWait == r.ackWait()):
		return nil
	}
	if err != nil {
		return err
	}
	r.configure(&config, filters)
	_, err = intake.WithinLimits(ctx, r.env.JS.UpdateConsumer, r.Stream.Name(), config)
	return store.Failed("update the consumer of", r.Stream.Name(), err)
}
