package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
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

// firstLook notes the suspects among keys, which are from the source or else from a store.
func (v *verification) firstLook(ctx context.Context, keys []string, fromSource bool) error {
	err := v.compare(ctx, keys, func(in entity.Inspection) bool {
		return (fromSource || in.Revision == 0) && v.comparable(in)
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
	if v.horizon.waking, v.horizon.scanning, err = v.syncer.Pending(ctx); err != nil {
		return err
	}
	var harmless []suspect
	err = v.compare(ctx, keys, func(in entity.Inspection) bool {
		if was := first[in.Key]; in.Revision != was.revision || !in.Stored.Updated.Equal(was.updated) {
			v.report.InFlight++
			return false
		}
		return v.comparable(in)
	}, func(in entity.Inspection, drifts []Drift) error {
		if slices.ContainsFunc(drifts, func(d Drift) bool { return d.Removes }) && v.Repair {
			v.removals = append(v.removals, suspectOf(in))
		} else if v.Repair {
			harmless = append(harmless, suspectOf(in))
		}
		return v.record(drifts)
	})
	if err != nil {
		return err
	}
	return v.repair(ctx, harmless)
}

func (v *verification) record(drifts []Drift) error {
	counts := map[DriftKind]*uint64{Missing: &v.report.Missing, Stale: &v.report.Stale, Stray: &v.report.Stray}
	for _, drift := range drifts {
		if *counts[drift.Kind]++; v.Found == nil {
			continue
		}
		if err := v.Found(drift); err != nil {
			return err
		}
	}
	return nil
}

// comparable reports whether it is known what the stores should hold, and counts the record if not.
func (v *verification) comparable(in entity.Inspection) bool {
	switch {
	case v.horizon.inFlight(in), in.Should == entity.ShouldBeUnknown && in.Err == nil:
		v.report.InFlight++
	case in.Err != nil:
		v.report.Failed++
		v.report.Problem = cmp.Or(v.report.Problem, in.Key+": "+in.Err.Error())
	case in.Should == entity.ShouldKeep && in.Revision != 0:
		v.report.Malformed++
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

// drifts returns those of each record in the page.
func (v *verification) drifts(ctx context.Context, page []entity.Inspection) ([][]Drift, error) {
	objects := make([]Object, len(page))
	for i, in := range page {
		objects[i] = Object{in.Kind, in.ID}
	}
	held := make([][][]Fact, len(v.Stores))
	group, ctx := errgroup.WithContext(ctx)
	for s, store := range v.Stores {
		group.Go(func() (err error) {
			if held[s], err = store.Read(ctx, objects); err == nil && len(held[s]) != len(objects) {
				err = fmt.Errorf("the store of %s read %d of %d objects", store.Sink(), len(held[s]), len(objects))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	drifts := make([][]Drift, len(page))
	for i, in := range page {
		for s, store := range v.Stores {
			want, err := expected(store, in)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", in.Key, err)
			}
			if drift, ok := driftOf(in, want, held[s][i]); ok {
				drift.Sink, drift.Object, drift.Key = store.Sink(), objects[i], in.Key
				drifts[i] = append(drifts[i], drift)
			}
		}
	}
	return drifts, nil
}

func expected(store Store, in entity.Inspection) ([]Fact, error) {
	var messages []ratchet.Message
	for _, m := range in.Messages {
		if m.Sink == store.Sink() {
			messages = append(messages, ratchet.Message(m.Message))
		}
	}
	if len(messages) == 0 {
		return nil, nil
	}
	return store.Expect(messages)
}

func driftOf(in entity.Inspection, want, held []Fact) (Drift, bool) {
	fields, surplus := compare(want, held)
	switch {
	case len(fields) == 0:
		return Drift{}, false
	case len(held) == 0:
		return Drift{Kind: Missing}, true
	case in.Should == entity.ShouldBeLive:
		return Drift{Kind: Stale, Fields: fields, Removes: surplus}, true
	}
	reason := "it is deleted in the source"
	if in.Revision == 0 {
		reason = "the source has no such key"
	} else if in.Waits != "" {
		reason = "it waits for " + strings.TrimPrefix(in.Waits, needs)
	}
	return Drift{Kind: Stray, Reason: reason, Removes: true}, true
}
