package view

import (
	"context"

	"github.com/ratchet/ratchet/internal/telemetry"
)

// Conflict is two different events that gave one field the same version: a fault of their producer.
// The greater event ID wins, in byte order. If the IDs are equal too, a hash of the bodies decides.
type Conflict struct {
	ModelID, Field string
	Version        int64
	// Winner and Loser are event IDs.
	Winner, Loser string
}

func newConflict(modelID, field string, a, b slot) Conflict {
	return Conflict{modelID, field, a.Version, max(a.EventID, b.EventID), min(a.EventID, b.EventID)}
}

func (v *View[M]) report(ctx context.Context, conflicts []Conflict) {
	for _, c := range conflicts {
		v.log.WarnContext(ctx, "two events have the same version for one field",
			"model_id", c.ModelID, "field", c.Field, "version", c.Version, "winner", c.Winner, "loser", c.Loser)
		v.counts.Count(telemetry.Conflict, 1)
		if v.config.OnConflict == nil {
			continue
		}
		if err := guard(func() error { v.config.OnConflict(c); return nil }); err != nil {
			v.log.ErrorContext(ctx, "OnConflict failed", "error", err)
		}
	}
}
