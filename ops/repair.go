package ops

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// maxRemovals bounds what waits for one confirmation.
	maxRemovals = 100_000
	// repairPatience is how long a verification waits for the service to make its repairs.
	repairPatience = time.Minute
)

// repair queues records whose repair takes nothing away, and asks about the others once they are many.
func (v *verification) repair(ctx context.Context, harmless []suspect) error {
	if err := v.queue(ctx, harmless); err != nil || len(v.removals) < maxRemovals {
		return err
	}
	return v.repairRemovals(ctx)
}

func (v *verification) repairRemovals(ctx context.Context) error {
	// Each store finds a stray record on its own.
	slices.SortFunc(v.removals, func(a, b suspect) int { return strings.Compare(a.key, b.key) })
	removals := slices.CompactFunc(v.removals, func(a, b suspect) bool { return a.key == b.key })
	v.removals = nil
	if len(removals) > 0 && (v.Confirm == nil || !v.Confirm(uint64(len(removals)))) {
		v.report.Declined += uint64(len(removals))
		return ctx.Err()
	}
	return v.queue(ctx, removals)
}

// queue hands records to the service, which reads the source anew. So a record
// that was written while the operator thought it over is sent, and not removed.
func (v *verification) queue(ctx context.Context, records []suspect) error {
	for page := range slices.Chunk(records, pageSize) {
		var present, absent []string
		for _, record := range page {
			if record.revision == 0 {
				absent = append(absent, record.key)
			} else {
				present = append(present, record.key)
			}
		}
		if err := enqueue(ctx, v.syncer, 0, entity.Repair, present); err != nil {
			return err
		}
		if err := enqueue(ctx, v.syncer, 0, entity.Remove, absent); err != nil {
			return err
		}
		v.report.Queued += uint64(len(page))
		v.latest = slices.Concat(v.latest[max(0, len(v.latest)-pageSize):], page)
	}
	return nil
}

// awaitRepairs waits a while for the last records queued, so that a verification straight after this one agrees.
func (v *verification) awaitRepairs(ctx context.Context) error {
	left := make(map[string]time.Time, len(v.latest))
	for _, record := range v.latest {
		left[record.key] = record.updated
	}
	for began := time.Now(); len(left) > 0 && time.Since(began) < repairPatience; {
		Progress{"Repairing", uint64(len(v.latest) - len(left)), uint64(len(v.latest))}.report(v.Progress)
		if !retry.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
		if running, err := v.api.Running(ctx); !running {
			return err
		}
		if err := v.syncer.Inspect(ctx, slices.Collect(maps.Keys(left)), lookupPatience, func(in entity.Inspection) error {
			if !in.Held && !in.Stored.Updated.Equal(left[in.Key]) {
				delete(left, in.Key)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
