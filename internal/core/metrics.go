package core

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// scrapeLimit is how long a scrape waits for NATS.
const scrapeLimit = 2 * time.Second

// Gauge is a metric that is read at each scrape from the start of Run, also while NATS cannot be reached.
type Gauge struct {
	Name, Unit, Description string
	// Observe gives the value of each series, or none that is not known: no figure is better than a false zero.
	// It may ask NATS, for as long as ctx lasts.
	Observe func(ctx context.Context, observe Observer)
}

// Observer takes the value of one series. It adds the program's name to the labels.
type Observer func(value float64, labels ...attribute.KeyValue)

// AddGauge declares a metric.
func (e *Engine) AddGauge(g Gauge) {
	e.Declaring()
	e.gauges = append(e.gauges, g)
}

func (e *Engine) ownGauges() []Gauge {
	return []Gauge{
		{"ratchet.ready", "", "1 while the instance is ready.", func(_ context.Context, observe Observer) { observe(oneIf(e.Ready() == nil)) }},
		{"ratchet.backlog", "{message}", "Source messages that are not yet acknowledged, across all instances.", e.observeBacklog},
		{"ratchet.backlog.age", "s", "Age of the oldest message that this instance holds or is next to get.", e.observeAge},
		{"ratchet.waiting", "{record}", "Records that wait, across all instances.", e.observeNotes(notes.Waiting)},
		{"ratchet.dead", "{record}", "Dead letters, across all instances.", e.observeNotes(notes.Dead)},
		{"ratchet.neighbour.up", "", "1 while the neighbour is taken to be up.", e.observeDependencies(func(r dependency.Report) float64 { return oneIf(!r.Down && !r.Failing) })},
		{"ratchet.neighbour.window", "{request}", "How many requests may be unanswered.", e.observeDependencies(func(r dependency.Report) float64 { return float64(r.Window) })},
	}
}

// observe registers the metrics that are read at each scrape, and returns what ends that.
func (e *Engine) observe() (unregister func()) {
	meter := otel.Meter(telemetry.Scope)
	gauges := append(e.ownGauges(), e.gauges...)
	events, err := meter.Int64ObservableCounter("ratchet.events", metric.WithDescription("Events by type and outcome."))
	failures, instruments := []error{err}, []metric.Observable{events}
	gauged := make([]metric.Float64Observable, len(gauges))
	for i, g := range gauges {
		gauged[i], err = meter.Float64ObservableGauge(g.Name, metric.WithUnit(g.Unit), metric.WithDescription(g.Description))
		failures, instruments = append(failures, err), append(instruments, gauged[i])
	}
	// Without the program's name, two engines in a process would write the same series.
	labelled := func(labels ...attribute.KeyValue) metric.ObserveOption {
		return metric.WithAttributes(append(labels, telemetry.Program(e.config.Name))...)
	}
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		for _, count := range e.metrics.Counts() {
			o.ObserveInt64(events, count.Total, labelled(attribute.String("type", count.Type), attribute.String("outcome", count.Outcome)))
		}
		ctx, cancel := e.env.WhileConnected(ctx, scrapeLimit)
		defer cancel()
		var mu sync.Mutex
		var observing sync.WaitGroup
		for i, g := range gauges {
			observing.Go(func() {
				g.Observe(ctx, func(value float64, labels ...attribute.KeyValue) {
					mu.Lock()
					defer mu.Unlock()
					o.ObserveFloat64(gauged[i], value, labelled(labels...))
				})
			})
		}
		observing.Wait()
		return nil
	}, instruments...)
	if err = errors.Join(append(failures, err)...); err != nil {
		otel.Handle(err)
		return func() {}
	}
	return func() { _ = registration.Unregister() } // the SDK's never fails
}

// mainQueues leaves out the backlogs, which have no source.
func (e *Engine) mainQueues() []*queue.Queue {
	return slices.DeleteFunc(slices.Clone(e.queues), func(q *queue.Queue) bool { return q.Lazy })
}

func (e *Engine) observeBacklog(ctx context.Context, observe Observer) {
	var asking sync.WaitGroup
	for _, q := range e.mainQueues() {
		asking.Go(func() {
			if count, err := q.Unacknowledged(ctx); err == nil {
				observe(float64(count), attribute.String("lane", q.Name))
			}
		})
	}
	asking.Wait()
}

func (e *Engine) observeAge(_ context.Context, observe Observer) {
	for _, q := range e.mainQueues() {
		oldest := q.Oldest()
		observe(oneIf(!oldest.IsZero())*time.Since(oldest).Seconds(), attribute.String("lane", q.Name))
	}
}

func (e *Engine) observeDependencies(figure func(dependency.Report) float64) func(context.Context, Observer) {
	return func(_ context.Context, observe Observer) {
		for _, d := range e.dependencies {
			observe(figure(d.Report()), attribute.String("neighbour", d.Name))
		}
	}
}

func (e *Engine) observeNotes(status notes.Status) func(context.Context, Observer) {
	return func(ctx context.Context, observe Observer) {
		counts, err := e.notes.StoredCounts(ctx)
		if err != nil {
			return
		}
		for _, t := range e.types {
			observe(float64(counts.Of(status).Kinds[t.Name]), attribute.String("type", t.Name))
		}
	}
}

// recount keeps the counts of the notes right.
func (e *Engine) recount(ctx context.Context) error {
	err := e.notes.Recount(ctx, min(e.config.Lease/2, 5*time.Second))
	if err != nil && ctx.Err() == nil {
		e.env.Log.Debug("recount failed", "error", err.Error())
	}
	return nil
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
