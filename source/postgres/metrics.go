package postgres

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratchet/ratchet/internal/telemetry"
)

// observe has every instance report from the stored progress and from the database, so that the figures go on
// when the source does not. What cannot be read is left out: no figure is better than a false one.
func (s *Source) observe(stop, _ context.Context) {
	meter := otel.Meter(telemetry.Scope)
	lag, lagErr := meter.Float64ObservableGauge("ratchet.postgres.lag", metric.WithUnit("s"),
		metric.WithDescription("How long ago the bucket was last known to have every change."))
	wal, walErr := meter.Int64ObservableGauge("ratchet.postgres.wal.held", metric.WithUnit("By"),
		metric.WithDescription("WAL that the database keeps for the replication slot."))
	stuck, stuckErr := meter.Int64ObservableGauge("ratchet.postgres.stuck", metric.WithUnit("{table}"),
		metric.WithDescription("Tables that cannot be mirrored, or whose mass removal waits for an operator."))
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		if sl, _, err := s.readSlot(ctx); err == nil {
			o.ObserveInt64(wal, sl.heldBytes)
		}
		ctx, cancel := context.WithTimeout(ctx, statusLimit)
		defer cancel()
		if p, err := s.load(ctx); err == nil {
			o.ObserveInt64(stuck, p.stuckTables())
			if behind, known := p.lag(); known {
				o.ObserveFloat64(lag, behind.Seconds())
			}
		}
		return nil
	}, lag, wal, stuck)
	if err = errors.Join(lagErr, walErr, stuckErr, err); err != nil {
		otel.Handle(err)
		return
	}
	<-stop.Done()
	_ = registration.Unregister() // the SDK's never fails
}

func (p *progress) stuckTables() (count int64) {
	for _, t := range p.Tables {
		if t.Problem != "" || t.Phase == held {
			count++
		}
	}
	return count
}
