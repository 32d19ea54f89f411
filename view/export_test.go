package view

import "github.com/ratchet/ratchet/internal/telemetry"

// Stats is what the view's metrics have counted.
type Stats struct{ Applied, Waiting, Superseded, Skipped, Dead, Conflicts int64 }

func (v *View[M]) Stats() Stats {
	total := v.counts.Total
	return Stats{
		Applied: total(telemetry.Applied), Waiting: total(telemetry.Waiting), Superseded: total(telemetry.Superseded),
		Skipped: total(telemetry.Skipped), Dead: total(telemetry.Dead), Conflicts: total(telemetry.Conflict),
	}
}

func EmptyCache() {
	lastWritten.Lock()
	defer lastWritten.Unlock()
	lastWritten.models, lastWritten.bytes = map[cacheKey]cached{}, 0
}
