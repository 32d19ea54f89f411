package postgres

import (
	"context"

	"github.com/ratchet/ratchet/internal/core"
)

// addGauges has every instance report from the stored progress and from the database, so that the figures go on
// when the source does not.
func (s *Source) addGauges() {
	s.engine.AddGauge(core.Gauge{
		Name: "ratchet.postgres.lag", Unit: "s", Description: "How long ago the bucket was last known to have every change.",
		Observe: func(ctx context.Context, observe core.Observer) {
			if p, err := s.load(ctx); err == nil && !p.AsOf.IsZero() {
				observe(p.lag().Seconds())
			}
		},
	})
	s.engine.AddGauge(core.Gauge{
		Name: "ratchet.postgres.stuck", Unit: "{table}", Description: "Tables that cannot be mirrored, or whose mass removal waits for an operator.",
		Observe: func(ctx context.Context, observe core.Observer) {
			if p, err := s.load(ctx); err == nil {
				observe(float64(p.stuckTables()))
			}
		},
	})
	s.engine.AddGauge(core.Gauge{
		Name: "ratchet.postgres.wal.held", Unit: "By", Description: "WAL that the database keeps for the replication slot.",
		Observe: func(ctx context.Context, observe core.Observer) {
			if sl, _, err := s.readSlot(ctx); err == nil {
				observe(float64(sl.heldBytes))
			}
		},
	})
}

func (p *progress) stuckTables() (count int) {
	for _, t := range p.Tables {
		if t.Problem != "" || t.Phase == held {
			count++
		}
	}
	return count
}
