// Package telemetry counts outcomes, for OpenTelemetry and for an instance's heartbeat.
package telemetry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Scope names our meter and tracer.
const Scope = "github.com/ratchet/ratchet"

// Outcome is how the work on an event ended.
type Outcome int

// The outcomes. All but Retried are final for the event's message.
const (
	Applied Outcome = iota
	Superseded
	Waiting
	Dead
	Retried
	Skipped
	Conflict
	outcomes
)

func (o Outcome) String() string {
	return [...]string{"applied", "superseded", "waiting", "dead", "retried", "skipped", "conflict"}[o]
}

// Metrics holds the counts of every type in an engine.
type Metrics struct {
	program string
	latency metric.Float64Histogram

	mu    sync.Mutex
	types []*Type
}

// Program returns the label that every series has.
func Program(name string) attribute.KeyValue { return attribute.String("program", name) }

// New returns a program's metrics on the global meter provider.
func New(program string) *Metrics {
	latency, err := otel.Meter(Scope).Float64Histogram("ratchet.latency", metric.WithUnit("s"),
		metric.WithDescription("Time from a change's write to its confirmation."),
		metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800))
	if err != nil {
		otel.Handle(err)
	}
	return &Metrics{program: program, latency: latency}
}

// Type counts for one entity, view or inbox.
type Type struct {
	name    string
	metrics *Metrics
	label   []metric.RecordOption
	counts  [outcomes]atomic.Int64
}

// Type returns new counters for name.
func (m *Metrics) Type(name string) *Type {
	labels := attribute.NewSet(attribute.String("type", name), Program(m.program))
	t := &Type{name: name, metrics: m, label: []metric.RecordOption{metric.WithAttributeSet(labels)}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.types = append(m.types, t)
	return t
}

// Count adds n events with one outcome.
func (t *Type) Count(outcome Outcome, n int) { t.counts[outcome].Add(int64(n)) }

// Total returns how many events have had an outcome.
func (t *Type) Total(outcome Outcome) int64 { return t.counts[outcome].Load() }

// Confirmed records how long a change took from its write to its confirmation.
func (t *Type) Confirmed(ctx context.Context, took time.Duration) {
	t.metrics.latency.Record(ctx, max(took, 0).Seconds(), t.label...)
}

// Count is the total of one outcome of one type since the instance started.
type Count struct {
	Type    string `json:"type"`
	Outcome string `json:"outcome"`
	Total   int64  `json:"total"`
}

// Counts returns every total, zeros included.
func (m *Metrics) Counts() []Count {
	m.mu.Lock()
	defer m.mu.Unlock()
	var counts []Count
	for _, t := range m.types {
		for outcome := range outcomes {
			counts = append(counts, Count{t.name, outcome.String(), t.counts[outcome].Load()})
		}
	}
	return counts
}
