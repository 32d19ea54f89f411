package core

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// observe registers the metrics that are read at each scrape, and returns what ends that.
func (e *Engine) observe() (unregister func()) {
	meter := otel.Meter(telemetry.Scope)
	var failures []error
	var instruments []metric.Observable
	gauge := func(name, unit, description string) metric.Float64Observable {
		instrument, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		failures, instruments = append(failures, err), append(instruments, instrument)
		return instrument
	}
	backlog := gauge("ratchet.backlog", "{message}", "Source messages that are not yet acknowledged, as this instance last heard.")
	age := gauge("ratchet.backlog.age", "s", "Age of the oldest message in the backlog.")
	up := gauge("ratchet.neighbour.up", "", "1 while the neighbour is taken to be up.")
	window := gauge("ratchet.neighbour.window", "{request}", "How many requests may be unanswered.")
	ready := gauge("ratchet.ready", "", "1 while the instance is ready.")
	noted := map[notes.Status]metric.Float64Observable{
		notes.Waiting: gauge("ratchet.waiting", "{record}", "Records that wait, across all instances."),
		notes.Dead:    gauge("ratchet.dead", "{record}", "Dead letters, across all instances."),
	}
	events, err := meter.Int64ObservableCounter("ratchet.events", metric.WithDescription("Events by type and outcome."))
	failures, instruments = append(failures, err), append(instruments, events)

	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		for _, count := range e.metrics.Counts() {
			o.ObserveInt64(events, count.Total, metric.WithAttributes(attribute.String("type", count.Type), attribute.String("outcome", count.Outcome)))
		}
		for _, l := range e.queues {
			count, oldest := l.Backlog()
			o.ObserveFloat64(backlog, float64(count), label("lane", l.Name))
			o.ObserveFloat64(age, oneIf(count > 0)*time.Since(oldest).Seconds(), label("lane", l.Name))
		}
		for _, n := range e.dependencies {
			report := n.Report()
			o.ObserveFloat64(up, oneIf(!report.Down), label("neighbour", n.Name))
			o.ObserveFloat64(window, float64(report.Window), label("neighbour", n.Name))
		}
		o.ObserveFloat64(ready, oneIf(e.Ready() == nil))
		if counts, err := e.countNotes(ctx); err == nil { // no figure is better than a false zero
			for status, instrument := range noted {
				for _, t := range e.types {
					o.ObserveFloat64(instrument, float64(counts.Of(status).Kinds[t.Name]), label("type", t.Name))
				}
			}
		}
		return nil
	}, instruments...)
	if err = errors.Join(append(failures, err)...); err != nil {
		otel.Handle(err)
		return func() {}
	}
	return func() { _ = registration.Unregister() } // the SDK's never fails
}

func (e *Engine) countNotes(ctx context.Context) (notes.Counts, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return e.notes.StoredCounts(ctx)
}

// recount keeps the counts of the notes right.
func (e *Engine) recount(ctx context.Context) error {
	err := e.notes.Recount(ctx, min(e.config.Lease/2, 5*time.Second))
	if err != nil && ctx.Err() == nil {
		e.env.Log.Debug("recount failed", "error", err.Error())
	}
	return nil
}

func label(name, value string) metric.ObserveOption {
	return metric.WithAttributes(attribute.String(name, value))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
