package entity

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
)

const (
	requestTimeout = 5 * time.Second
	funcTimeout    = 30 * time.Second
	// headerRoom is kept free in a NATS message for its trace.
	headerRoom = 1024
	// maxName keeps the name of a backlog within that of a consumer.
	maxName = 128
	// sharedWait is how long a change may queue for a sink while other sinks could go ahead.
	sharedWait = 400 * time.Millisecond
)

// Sink is a service or store that takes messages.
type Sink struct {
	syncer *Syncer
	line   *deliver.Line
	// batches says that it takes whole changes, removals included. onNATS says that max_payload limits its messages.
	batches, onNATS bool
	// original is the sink whose messages it gets: itself, unless it is a copy.
	original *Sink
	target   func() string
	readers  *Readers
	// AuditRate caps the audit's sends a second, if it is above 0.
	AuditRate float64

	urgent, owed, retries *backlog
}

// SinkHandle is embedded in ratchet.Sink, so that the library's other packages can reach it and users cannot.
type SinkHandle struct{ sink *Sink }

// Handle returns the handle of k.
func (k *Sink) Handle() SinkHandle { return SinkHandle{k} }

func (h SinkHandle) inner() *Sink { return h.sink }

// SinkOf returns the sink of a *ratchet.Sink.
func SinkOf(sink interface{ inner() *Sink }) *Sink { return sink.inner() }

// Sinks returns the declared sinks.
func (s *Syncer) Sinks() []*Sink { return s.sinks }

// Name returns the sink's name.
func (k *Sink) Name() string { return k.line.Name }

func (s *Syncer) newSink(name string, timeout time.Duration, transport deliver.Transport) *Sink {
	if strings.Contains(name, reconcile.TargetMark) {
		s.engine.Reject("the name of sink %q must not contain %s", name, reconcile.TargetMark)
	}
	k := &Sink{syncer: s, batches: transport.Batches}
	k.original, k.line = k, deliver.NewLine(s.engine.NewDependency(name, dependency.Sink), timeout, transport)
	token := store.Token(name)
	if len(token) > maxName {
		token = strconv.FormatUint(xxhash.Sum64String(name), 36)
	}
	add := func(kind string, retries bool) *backlog {
		pace := k.line.Pace(retries)
		return s.addBacklog(&backlog{name: kind + "=" + token, sink: k, room: func(working int) int {
			if k.destination().unknown {
				return 0
			}
			return pace(working)
		}})
	}
	k.urgent, k.owed, k.retries = add("urgent", false), add("owed", false), add("retry", true)
	s.sinks = append(s.sinks, k)
	return k
}

// NewSink declares a sink that is a blocking function.
func (s *Syncer) NewSink(name string, send func(context.Context, deliver.Message) error) *Sink {
	return s.newSink(name, funcTimeout, deliver.Func(func(ctx context.Context, p *deliver.Parcel) error { return send(ctx, p.Messages[0]) }))
}

type targetKey struct{}

// NewBatchSink declares a sink that takes batches of changes.
func (s *Syncer) NewBatchSink(name string, send func(context.Context, []*deliver.Parcel) []error) *Sink {
	return s.newSink(name, funcTimeout, deliver.BatchFunc(func(ctx context.Context, parcels []*deliver.Parcel) []error {
		return send(context.WithValue(ctx, targetKey{}, parcels[0].Target), parcels)
	}))
}

// NewRequestSink declares a sink that answers NATS requests.
func (s *Syncer) NewRequestSink(name string, confirm func(reply []byte) error) *Sink {
	client := wire.New(s.env.JS.Conn())
	s.engine.AfterDrain(client.Close)
	k := s.newSink(name, requestTimeout, deliver.Requests(client, confirm))
	k.onNATS = true
	return k
}

// NewPublishSink declares a sink whose subscribers never reply.
func (s *Syncer) NewPublishSink(name string) *Sink {
	k := s.newSink(name, requestTimeout, deliver.Publishes(s.env.JS.Conn(), requestTimeout))
	k.onNATS = true
	return k
}

// SetTarget is for a batch sink whose store can be replaced, as an index can. target must be cheap, and names
// the store that the sink writes to now. Each has its own fingerprints, so the audit fills a new one.
// While it returns "", records are owed to the sink. A store that no live instance has as a target is forgotten.
func (k *Sink) SetTarget(target func() string) { k.target = target }

// CopyOf has a batch sink get all that Build sends to original, and share the fingerprints of its targets.
// While its target is "" and the original's is not, it is sent and owed nothing.
func (k *Sink) CopyOf(original *Sink) { k.original = original }

// Target returns the store that a batch is for, given the context of its call.
func Target(ctx context.Context) string {
	target, _ := ctx.Value(targetKey{}).(string)
	return target
}

// destination is a sink as of one moment.
type destination struct {
	*Sink
	// key names its holdings.
	key, store string
	// unknown says that its target is not known yet, and idle that it is a copy with nothing to write to.
	unknown, idle bool
}

func (k *Sink) destination() destination {
	if k.target == nil {
		return destination{Sink: k, key: k.Name()}
	}
	target, originals := k.target(), k.original.target()
	switch {
	case k != k.original && originals != "" && cmp.Or(target, originals) == originals:
		return destination{Sink: k, idle: true}
	case target == "":
		return destination{Sink: k, key: k.Name() + reconcile.TargetMark, unknown: true}
	}
	return destination{Sink: k, key: k.original.Name() + reconcile.TargetMark + target, store: target}
}

func (s *Syncer) destinations() (active []destination) {
	for _, k := range s.sinks {
		if d := k.destination(); !d.idle {
			active = append(active, d)
		}
	}
	return active
}

// Destinations names each sink, with its target if it has one. It is not complete while a target is not known.
func (s *Syncer) Destinations() (keys []string, complete bool) {
	complete = true
	for _, d := range s.destinations() {
		keys, complete = append(keys, d.key), complete && !d.unknown
	}
	return keys, complete
}

// Destination returns the name of the holdings of one of the sink's targets.
func (k *Sink) Destination(target string) string {
	return k.original.Name() + reconcile.TargetMark + target
}

func (k *Sink) limit() int {
	if payload := k.syncer.payload.Load(); k.onNATS && payload > 0 {
		return int(payload) - headerRoom
	}
	return math.MaxInt
}

// backlogFor returns where a holding that is owed is queued.
func (k *Sink) backlogFor(h reconcile.Holding) *backlog {
	switch {
	case h.Urgent:
		return k.urgent
	case h.Attempts > 0:
		return k.retries
	}
	return k.owed
}
