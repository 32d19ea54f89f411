package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/bucket"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
)

// pollEvery is how often long work in the service is looked at.
const pollEvery = 250 * time.Millisecond

// ResyncOptions choose what to send again.
type ResyncOptions struct {
	// Types are entity names, and Keys are source keys or "type:id". Give one
	// or the other; neither means every record.
	Types, Keys []string
	// Rate is the most records a second; 0 is as fast as the sinks take them.
	Rate int
}

// ResyncProgress is how far a resync has come.
type ResyncProgress struct {
	// ID is empty for a resync of named keys, which is queued whole and not tracked.
	ID string `json:"id,omitempty"`
	// Cause is "operator", or "takeover" for one that the service began.
	Cause   string    `json:"cause"`
	Types   []string  `json:"types,omitempty"`
	Rate    int       `json:"rate,omitempty"`
	Started time.Time `json:"started"`
	// Total is an estimate, and 0 until an instance has begun.
	Done      uint64 `json:"done"`
	Total     uint64 `json:"total"`
	Finished  bool   `json:"finished"`
	Cancelled bool   `json:"cancelled,omitempty"`
}

func resyncProgress(p audit.Pass) ResyncProgress {
	return ResyncProgress{p.ID, string(p.Cause), p.Types, p.Rate, p.Asked, p.Done, p.Total, !p.Ended.IsZero() && !p.Cancelled, p.Cancelled}
}

// Resync has the service send the newest revisions again, after any live
// changes and with every lookup asked afresh, and returns once that is stored.
// The work outlasts restarts and never
// writes to the source. If the same resync is unfinished, Resync returns that
// one; if an operator's other one is, it fails.
func (a *API) Resync(ctx context.Context, options ResyncOptions) (ResyncProgress, error) {
	syncer, keys, err := a.checkResync(ctx, options)
	if err != nil {
		return ResyncProgress{}, err
	}
	started := ResyncProgress{Cause: string(audit.Operator), Rate: options.Rate, Started: time.Now(), Total: uint64(len(keys))}
	if len(keys) > 0 {
		var delay time.Duration
		for second := range slices.Chunk(keys, cmp.Or(options.Rate, len(keys))) {
			if err := enqueue(ctx, syncer, delay, entity.Resync, second); err != nil {
				return ResyncProgress{}, err
			}
			delay += time.Second
		}
		return started, nil
	}
	types := kindNames(syncer, options.Types)
	pass, err := audit.Declared(a.engine).StartResync(ctx, types, options.Rate)
	if err == nil && (!slices.Equal(pass.Types, types) || pass.Rate != options.Rate) {
		return ResyncProgress{}, fmt.Errorf("another resync is unfinished (types %v, rate %d): wait for it, or end it with resync --cancel", pass.Types, pass.Rate)
	}
	return resyncProgress(pass), err
}

func enqueue(ctx context.Context, syncer *entity.Syncer, delay time.Duration, why queue.Reason, keys []string) error {
	asks := make([]queue.Request, len(keys))
	for i, key := range keys {
		asks[i] = queue.Request{Key: key, Reason: why}
	}
	return syncer.Queue().Enqueue(ctx, delay, asks...)
}

// checkResync returns the distinct source keys that options name, all of which exist.
func (a *API) checkResync(ctx context.Context, options ResyncOptions) (syncer *entity.Syncer, keys []string, err error) {
	if options.Rate < 0 {
		return nil, nil, errors.New("the rate is in records a second: give 1 or more, or 0 for no limit")
	}
	if len(options.Keys) > 0 && len(options.Types) > 0 {
		return nil, nil, errors.New("give either types or keys")
	}
	if syncer, err = a.syncer(ctx, options.Types); err != nil {
		return nil, nil, err
	}
	for _, key := range options.Keys {
		record, err := a.resolve(key)
		if err != nil {
			return nil, nil, err
		}
		if record.Type.Kind != entityKind {
			return nil, nil, fmt.Errorf("%s is not a synced record: a dead event is tried again with dead replay", key)
		}
		keys = append(keys, record.Key)
	}
	keys = distinct(keys)
	for page := range slices.Chunk(keys, pageSize) {
		if err := syncer.Inspect(ctx, page, lookupPatience, func(in entity.Inspection) error {
			if in.Revision == 0 {
				return notFoundf("the source has no key %s, so nothing was queued: check it with explain", in.Key)
			}
			return nil
		}); err != nil {
			return nil, nil, err
		}
	}
	return syncer, keys, nil
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// CountResync is a dry run: it counts by type the records that Resync would go
// through, deleted ones included. progress may be nil.
func (a *API) CountResync(ctx context.Context, options ResyncOptions, progress func(Progress)) (map[string]uint64, error) {
	syncer, keys, err := a.checkResync(ctx, options)
	if err != nil {
		return nil, err
	}
	counts := map[string]uint64{}
	count := func(keys []string) error {
		for _, key := range keys {
			kind, _ := syncer.Route(key)
			counts[kind.Name]++
		}
		return nil
	}
	if len(keys) > 0 {
		return counts, count(keys)
	}
	return counts, scan(ctx, syncer, options.Types, "Counting", progress, count)
}

// scan calls visit with pages of the source's distinct keys of the types.
func scan(ctx context.Context, syncer *entity.Syncer, types []string, phase string, progress func(Progress), visit func(keys []string) error) error {
	now := Progress{Phase: phase}
	now.report(progress)
	return syncer.Reader().Scan(ctx, bucket.Range{Prefixes: syncer.Prefixes(types)}, func(page []bucket.Scanned, total uint64) error {
		keys := make([]string, len(page))
		for i, scanned := range page {
			keys[i] = scanned.Key
		}
		err := visit(distinct(keys))
		now.Done, now.Total = now.Done+uint64(len(page)), total
		now.report(progress)
		return err
	})
}

// AwaitResync follows a resync until it is finished or cancelled. Ending ctx
// ends only the waiting. progress may be nil.
func (a *API) AwaitResync(ctx context.Context, id string, progress func(Progress)) (ResyncProgress, error) {
	if _, err := a.syncer(ctx, nil); err != nil {
		return ResyncProgress{}, err
	}
	for {
		ledger, err := audit.Declared(a.engine).Ledger(ctx)
		if err != nil {
			return ResyncProgress{}, err
		}
		all := slices.Concat(ledger.Passes, ledger.Ended)
		i := slices.IndexFunc(all, func(p audit.Pass) bool { return p.ID == id })
		if i < 0 {
			return ResyncProgress{}, notFoundf("there is no resync %q", id)
		}
		now := resyncProgress(all[i])
		Progress{"Resync", now.Done, now.Total}.report(progress)
		if now.Finished || now.Cancelled || !retry.Sleep(ctx, pollEvery) {
			return now, ctx.Err()
		}
	}
}

// CancelResync ends an operator's unfinished resync, and reports whether there
// was one. Those that the service began keep its promises, and are left alone.
func (a *API) CancelResync(ctx context.Context) (cancelled bool, err error) {
	if _, err := a.syncer(ctx, nil); err != nil {
		return false, err
	}
	return audit.Declared(a.engine).CancelResync(ctx)
}
