package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// pageSize and pageBytes bound the records that are compared at once.
	pageSize  = 500
	pageBytes = 2 << 20
	// grace lets a send that a sink has only queued, or one that began after we looked, arrive.
	grace = 2 * time.Second
	// maxSuspects bounds what waits out the grace.
	maxSuspects = 50_000
)

// A suspect is a record as it stood when a store was seen to differ.
type suspect struct {
	key      string
	revision uint64
	updated  time.Time
	seen     time.Time
}

func suspectOf(in entity.Inspection) suspect {
	return suspect{in.Key, in.Revision, in.Stored.Updated, time.Now()}
}

// firstLook notes the suspects among keys.
func (v *verification) firstLook(ctx context.Context, keys []string) error {
	err := v.compare(ctx, keys, func(in entity.Inspection) bool {
		if v.listing != nil && in.Revision != 0 {
			return v.comparable(in, new(Report)) // it was counted among the source's keys
		}
		return v.comparable(in, &v.report)
	}, func(in entity.Inspection, _ []Drift) error {
		v.suspects = append(v.suspects, suspectOf(in))
		return nil
	})
	if err != nil {
		return err
	}
	return v.secondLook(ctx, maxSuspects)
}

// secondLook judges suspects, oldest first, until at most keep are left.
// Before that, it takes those that have waited much longer than they need.
func (v *verification) secondLook(ctx context.Context, keep int) error {
	for len(v.suspects) > keep || len(v.suspects) > 0 && time.Since(v.suspects[0].seen) > 2*grace {
		page := v.suspects[:min(len(v.suspects), pageSize)]
		if !retry.Sleep(ctx, grace-time.Since(page[len(page)-1].seen)) {
			return ctx.Err()
		}
		first := make(map[string]suspect, len(page))
		var keys []string
		for _, s := range page {
			first[s.key], keys = s, append(keys, s.key)
		}
		v.suspects = v.suspects[len(page):]
		if err := v.judge(ctx, distinct(keys), first); err != nil {
			return err
		}
	}
	return nil
}

func (v *verification) judge(ctx context.Context, keys []string, first map[string]suspect) (err error) {
	// A parent may have begun to wake its children since the verification began.
	if err = v.api.refresh(ctx, &v.horizon); err != nil {
		return err
	}
	var harmless []suspect
	err = v.compare(ctx, keys, func(in entity.Inspection) bool {
		if was := first[in.Key]; in.Revision != was.revision || !in.Stored.Updated.Equal(was.updated) {
			v.report.InFlight++
			return false
		}
		return v.comparable(in, &v.report)
	}, func(in entity.Inspection, drifts []Drift) error {
		mendable := slices.DeleteFunc(slices.Clone(drifts), func(d Drift) bool { return d.Manual })
		switch {
		case !v.Repair || len(mendable) == 0:
		case slices.ContainsFunc(mendable, func(d Drift) bool { return d.Removes }):
			v.removals = append(v.removals, suspectOf(in))
		default:
			harmless = append(harmless, suspectOf(in))
		}
		return v.record(drifts...)
	})
	if err != nil {
		return err
	}
	return v.repair(ctx, harmless)
}

func (v *verification) record(drifts ...Drift) error {
	counts := map[DriftKind]*uint64{Missing: &v.report.Missing, Stale: &v.report.Stale, Stray: &v.report.Stray, Duplicate: &v.report.Duplicate}
	for _, drift := range drifts {
		*counts[drift.Kind]++
		if drift.Manual {
			v.report.Manual++
		}
		if v.Found == nil {
			continue
		}
		if err := v.Found(drift); err != nil {
			return err
		}
	}
	return nil
}

// comparable reports whether it is known what the stores should hold, and counts the record if not.
func (v *verification) comparable(in entity.Inspection, report *Report) bool {
	switch {
	case v.horizon.inFlight(in), in.Should == entity.ShouldBeUnknown && in.Err == nil:
		report.InFlight++
	case in.Err != nil:
		report.Failed++
		report.Problem = cmp.Or(report.Problem, in.Key+": "+in.Err.Error())
	case in.Should == entity.ShouldKeep && in.Revision != 0:
		report.Malformed++
	default:
		return true
	}
	return false
}

// compare builds the records of keys, reads the stores for those that wanted accepts, and passes on those that differ.
func (v *verification) compare(ctx context.Context, keys []string, wanted func(entity.Inspection) bool, differs func(entity.Inspection, []Drift) error) error {
	var page []entity.Inspection
	var size int
	flush := func() error {
		drifts, err := v.drifts(ctx, page)
		for i := 0; err == nil && i < len(page); i++ {
			if len(drifts[i]) > 0 {
				err = differs(page[i], drifts[i])
			}
		}
		page, size = nil, 0
		return err
	}
	err := v.syncer.Inspect(ctx, keys, 0, func(in entity.Inspection) error {
		if !wanted(in) {
			return nil
		}
		for _, m := range in.Messages {
			size += len(m.Data)
		}
		if page = append(page, in); len(page) < pageSize && size < pageBytes {
			return nil
		}
		return flush()
	})
	if err != nil || len(page) == 0 {
		return err
	}
	return flush()
}
