package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratchet/ratchet/internal/bucket"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// pageSize is small, because a live change may have to wait for one page's reads.
	pageSize = 250
	// maxRemembered bounds each set of hashes that a pass keeps. Past it the pass is slower, or tidies only a part.
	maxRemembered = 1 << 21
	// liveBacklog is how many changes make a pass stand aside, for up to a second a page.
	liveBacklog = 100
)

// walk is the work of one instance on one pass.
type walk struct {
	*Auditor
	Pass
	// before is the ledger as of the start, and position the consumer's.
	before   Ledger
	position bucket.Position

	seed maphash.Seed
	// seen has the hashes of the keys that the states led to, sorted once the source's turn has come.
	seen  []uint64
	edges *edges

	// requests are for the sync, and inSync is closed when it is done with the last ones.
	requests []queue.Request
	inSync   <-chan struct{}
	removals map[Group][]Removal
	garbage  []garbage
	limits   map[*entity.Sink]*rate.Limiter
	pace     *rate.Limiter

	// saved is when progress was last stored, and idle how long it has waited since.
	saved  time.Time
	idle   time.Duration
	mended []uint64
}

func (a *Auditor) newWalk(ledger Ledger, pass Pass) *walk {
	w := &walk{
		Auditor: a, Pass: pass, before: ledger, seed: maphash.MakeSeed(), removals: map[Group][]Removal{},
		limits: map[*entity.Sink]*rate.Limiter{}, pace: rate.NewLimiter(rate.Inf, 0),
	}
	if pass.Rate > 0 {
		w.pace = rate.NewLimiter(rate.Limit(pass.Rate), max(pass.Rate/10, 1))
	}
	for _, sink := range a.syncer.Sinks() {
		if sink.AuditRate > 0 && pass.Mode == Mend {
			w.limits[sink] = rate.NewLimiter(rate.Limit(sink.AuditRate), max(int(sink.AuditRate), 1))
		}
	}
	return w
}

// run goes on from where the pass is to its end. It stops early when stop ends, and uses work to store its progress.
func (w *walk) run(stop, work context.Context) error {
	w.saved, w.idle, w.mended = time.Now(), 0, w.syncer.Mended()
	err := w.walkAll(stop)
	if stop.Err() != nil {
		return errors.Join(errInterrupted, w.save(work, func(l *Ledger) { l.Owner = "" }))
	}
	if err != nil {
		return err
	}
	return w.finish(stop)
}

func (w *walk) walkAll(ctx context.Context) error {
	if w.Mode != Resync && !w.InSource {
		if err := w.walkStates(ctx); err != nil {
			return err
		}
		w.InSource, w.Cursor = true, 0
		slices.Sort(w.seen)
	}
	if w.Mode == Refresh {
		return nil
	}
	return w.walkSource(ctx)
}

var errThrough = errors.New("the states of before the pass have all been seen")

// walkStates finds what has changed or vanished. A state that is written meanwhile is left to the source's turn.
func (w *walk) walkStates(ctx context.Context) error {
	if w.Through == 0 {
		info, err := w.env.State.Open(ctx)
		if err != nil {
			return err
		}
		w.Through, w.Total = info.State.LastSeq, info.State.Msgs
		if last := w.before.Last; last != nil {
			w.Total = last.Done
		}
	}
	if w.Mode == Mend && w.edges == nil {
		if err := w.readEdges(ctx); err != nil {
			return err
		}
	}
	err := w.env.State.Scan(ctx, entity.RecordPrefix+">", w.Cursor+1, func(entries []store.Entry) error {
		for page := range slices.Chunk(entries, pageSize) {
			old := slices.DeleteFunc(slices.Clone(page), func(e store.Entry) bool { return e.Seq > w.Through })
			if err := w.visitStates(ctx, old); err != nil {
				return err
			}
			if len(old) < len(page) {
				return errThrough
			}
			if err := w.advance(ctx, page[len(page)-1].Seq, len(page)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errThrough) {
		return err
	}
	if w.Mode != Mend {
		return nil
	}
	return w.tidy(ctx)
}

func (w *walk) visitStates(ctx context.Context, page []store.Entry) error {
	var keys []string
	var states []store.Entry
	for _, entry := range page {
		if key := w.syncer.SourceKey(entry); key != "" && w.Mode == Refresh {
			w.refresh(key, entry)
		} else if key != "" {
			keys, states = append(keys, key), append(states, entry)
			if len(w.seen) < maxRemembered {
				w.seen = append(w.seen, maphash.String(w.seed, key))
			}
		}
	}
	if err := w.findMissingChildren(ctx, keys, states); err != nil {
		return err
	}
	return w.examine(ctx, keys, states)
}

// walkSource finds what has no state. For a resync it is the whole pass.
func (w *walk) walkSource(ctx context.Context) error {
	size := pageSize
	if w.Rate > 0 {
		size = min(max(w.Rate/4, 1), pageSize)
	}
	covers := bucket.Range{Prefixes: w.syncer.Prefixes(w.Types), After: w.Cursor, CatchUp: w.Mode == Resync}
	if len(covers.Prefixes) == 0 {
		return nil // its types are no longer declared
	}
	return w.syncer.Reader().Scan(ctx, covers, func(scanned []bucket.Scanned, total uint64) error {
		if w.Mode == Resync {
			w.Total = total
		}
		for page := range slices.Chunk(scanned, size) {
			var keys []string
			for _, s := range page {
				if !s.Deleted {
					w.Present++
				}
				if _, seen := slices.BinarySearch(w.seen, maphash.String(w.seed, s.Key)); !seen && (w.Mode == Resync || s.Revision <= w.position.Done) {
					keys = append(keys, s.Key)
				}
			}
			slices.Sort(keys)
			keys = slices.Compact(keys)
			if err := w.examine(ctx, keys, nil); err != nil {
				return err
			}
			if err := w.advance(ctx, page[len(page)-1].Revision, len(keys)); err != nil {
				return err
			}
		}
		return nil
	})
}

// advance hands a page's requests to the sync, stores the progress now and then, and stands aside for live work.
func (w *walk) advance(ctx context.Context, cursor uint64, records int) error {
	if err := w.submit(ctx); err != nil {
		return err
	}
	w.Cursor, w.Done = cursor, w.Done+uint64(records) //nolint:gosec // a length
	w.Total = max(w.Total, w.Done)
	if time.Since(w.saved) > w.pollEvery()/2 || w.unsaved() >= 4*pageSize {
		overtaken := false
		if err := w.save(ctx, func(l *Ledger) { overtaken = l.next().ID != w.ID }); err != nil {
			return err
		} else if overtaken {
			return errInterrupted
		}
	}
	began := time.Now()
	for time.Since(began) < time.Second {
		if w.syncer.Queue().Live() < liveBacklog || !retry.Sleep(ctx, 20*time.Millisecond) {
			break
		}
	}
	w.idle += time.Since(began)
	return ctx.Err()
}

// submit keeps one page with the sync while the next is examined.
func (w *walk) submit(ctx context.Context) error {
	if err := w.awaitSync(ctx); err != nil || len(w.requests) == 0 {
		return err
	}
	w.inSync, w.requests = w.syncer.Queue().Submit(w.requests), nil
	return nil
}

func (w *walk) awaitSync(ctx context.Context) error {
	if w.inSync != nil {
		select {
		case <-w.inSync:
			w.inSync = nil
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// flush returns once all that the pass has asked of the sync is done, or stored as a job.
func (w *walk) flush(ctx context.Context) error {
	if err := w.submit(ctx); err != nil {
		return err
	}
	return w.awaitSync(ctx)
}

// save stores the progress, and what also makes of the ledger.
func (w *walk) save(ctx context.Context, also func(*Ledger)) error {
	if err := errors.Join(w.flush(ctx), w.storeRemovals(ctx)); err != nil {
		return err
	}
	mended := w.syncer.Mended()
	for finding, count := range mended {
		if name := entity.Finding(finding).String(); count > w.mended[finding] {
			w.count(name, count-w.mended[finding])
		}
	}
	w.Worked += time.Since(w.saved) - w.idle
	w.saved, w.idle, w.mended = time.Now(), 0, mended
	_, err := w.update(ctx, func(l *Ledger) error {
		stored := l.pass(w.ID)
		if stored == nil || l.Owner != w.env.Lease.Instance {
			return errInterrupted
		}
		*stored = w.Pass
		also(l)
		return nil
	})
	return err
}

func (w *walk) count(mended string, n uint64) {
	if w.Mended == nil {
		w.Mended = map[string]uint64{}
	}
	w.Mended[mended] += n
}

// finish acts on what a whole pass has found.
func (w *walk) finish(ctx context.Context) error {
	if err := w.save(ctx, func(*Ledger) {}); err != nil {
		return err
	}
	var outcome removalOutcome
	if w.Mode == Mend {
		var err error
		if outcome, err = w.judgeRemovals(ctx); err != nil {
			return err
		}
	}
	if err := w.save(ctx, func(l *Ledger) {
		w.Ended, w.Total = time.Now(), w.Done
		l.end(w.Pass)
		w.conclude(l, outcome)
	}); err != nil {
		return err
	}
	w.logEnd(outcome)
	if w.Mode != Mend {
		return nil
	}
	return w.dropOldPages(ctx, outcome.vanished)
}

// conclude notes in the ledger what follows from the pass.
func (w *walk) conclude(l *Ledger, outcome removalOutcome) {
	mends := slices.ContainsFunc(l.Passes, func(p Pass) bool { return p.Mode == Mend })
	switch w.Mode {
	case Refresh:
		for i := range l.Passes { // so that a stream of changes leaves the other passes half the time
			if p := &l.Passes[i]; p.Mode == Refresh && p.NotBefore.Before(w.Ended.Add(w.Worked)) {
				p.NotBefore = w.Ended.Add(w.Worked)
			}
		}
	case Resync:
		if w.Deferred > 0 && !mends {
			l.mend(Unfinished)
		}
	case Mend:
		l.Last, l.Vanished, l.Mended = new(w.Pass), outcome.vanished, l.Mended+w.MendedTotal()
		l.Count++
		l.Next = w.Ended.Add(min(max(restFactor*w.Worked, 2*w.lease), maxRest))
		if w.Floor.Revision.After(l.Floor.Revision) || w.Floor.Incarnation > l.Floor.Incarnation {
			l.Floor, l.Raised = w.Floor.raise(l.Floor), w.Ended
		}
		if w.Deferred > 0 || outcome.again {
			l.mend(Unfinished).Paced = w.Deferred > 0
		}
	}
}

func (w *walk) logEnd(outcome removalOutcome) {
	switch {
	case w.Mode == Resync:
		w.env.Log.Info("resync finished", "cause", w.Cause, "keys", w.Done)
	case w.Mode == Mend && len(w.Mended) > 0:
		args := []any{"cause", w.Cause}
		for _, name := range slices.Sorted(maps.Keys(w.Mended)) {
			args = append(args, name, w.Mended[name])
		}
		w.env.Log.Warn("the audit mended records", args...)
	default:
		w.env.Log.Debug("audit finished", "cause", w.Cause, "records", w.Done, "collected", w.Collected)
	}
	if held := outcome.vanished.Count; held > 0 && held != w.before.Vanished.Count {
		w.env.Log.Error("records have vanished, and stay live until an operator confirms their removal", "records", held)
	}
}
