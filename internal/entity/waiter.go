package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// waiterRest spaces the rounds, however many callers there are.
	waiterRest = 5 * time.Millisecond
	// sourceStep bounds the values that are read at once only to see their revisions.
	sourceStep = 16
	// maxAncestors bounds the search for a parent that is on its way.
	maxAncestors = 16
)

var errUnseen = errors.New("no instance has synced that revision yet")

// waiter is one caller of Await. Only one round has it at a time.
type waiter struct {
	kind     *Kind
	id       string
	revision uint64
	// sinks names their holdings.
	sinks []string
	asked time.Time
	// source is the key's newest revision, without its value, once that has been read.
	source *store.Entry
}

// known is what a round knows of one record.
type known struct {
	seq       uint64
	state     reconcile.State
	committed bool
}

// round answers all waiters with a few requests.
type round struct {
	*Syncer
	records map[string]*known
	// awaitedParents says, by state key, whether a parent is on its way.
	awaitedParents map[string]bool
}

func (s *Syncer) answerWaiters(ctx context.Context, waiters []*waiter) []error {
	r := round{s, map[string]*known{}, map[string]bool{}}
	answers, err := r.answerAll(ctx, waiters)
	if err != nil {
		return slices.Repeat([]error{err}, len(waiters))
	}
	return answers
}

func (r *round) answerAll(ctx context.Context, waiters []*waiter) ([]error, error) {
	record := func(w *waiter) *known { return r.records[StateKey(w.kind, w.id)] }
	for _, w := range waiters {
		r.records[StateKey(w.kind, w.id)] = &known{}
	}
	// One cheap read, which may be stale, tells which states are worth a closer look.
	entries, err := r.env.State.Get(ctx, slices.Collect(maps.Keys(r.records))...)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Seq != 0 {
			state, _ := DecodeState(entry)
			*r.records[entry.Key] = known{seq: entry.Seq, state: state}
		}
	}
	promising := map[string]string{}
	for _, w := range waiters {
		if err := w.judge(&record(w).state, true); err == nil || retry.IsPermanent(err) {
			promising[StateKey(w.kind, w.id)] = w.kind.Prefix + w.id
		}
	}
	bucketMade, err := r.confirm(ctx, promising)
	if err != nil {
		return nil, err
	}

	answers := make([]error, len(waiters))
	var unseen []int
	for i, w := range waiters {
		k := record(w)
		answers[i] = w.judge(&k.state, k.committed)
		// A recreated bucket counts its revisions from 1 again.
		if seen := k.state.Seen; seen.Written < bucketMade && (w.source == nil || revisionOf(*w.source) != seen) {
			answers[i] = errUnseen
		}
		if errors.Is(answers[i], errUnseen) && time.Since(w.asked) > suspicion {
			unseen = append(unseen, i)
		}
		if errors.Is(answers[i], ErrWaiting) {
			if coming, err := r.parentIsComing(ctx, k.state.Cause(nil), maxAncestors); err != nil || coming {
				answers[i] = cmp.Or(err, errors.New("its parent is being synced"))
			}
		}
	}
	return answers, r.askSource(ctx, waiters, unseen, answers)
}

// confirm finds out which of some records' claims are committed. It takes their source keys by their state keys.
// A claim is corrected before it is committed, so it counts only if it is still there afterwards.
func (r *round) confirm(ctx context.Context, records map[string]string) (bucketMade int64, _ error) {
	if len(records) == 0 {
		return 0, nil
	}
	keys := slices.Collect(maps.Keys(records))
	claims := make([]queue.Claim, len(keys))
	for i, key := range keys {
		claims[i] = queue.Claim{Key: records[key], Ticket: r.records[key].state.Ticket}
	}
	held, err := r.env.Tickets.Held(ctx, claims)
	if err != nil {
		return 0, err
	}
	var closed []string
	for i, key := range keys {
		if !held[i] {
			closed = append(closed, key)
		}
	}
	entries, err := r.env.State.GetFresh(ctx, closed...)
	if err != nil {
		return 0, err
	}
	for i, entry := range entries {
		k := r.records[closed[i]]
		k.committed = entry.Seq == k.seq
		k.state, _ = DecodeState(entry)
	}
	source, err := r.source.Open(ctx)
	if err != nil || source.Config.Mirror != nil {
		return 0, err
	}
	return source.Created.UnixNano(), nil
}

// judge returns what Syncer.ask does, going by a state alone.
func (w *waiter) judge(state *reconcile.State, committed bool) error {
	if state.Seen.Number < w.revision {
		return errUnseen
	}
	sinks := w.sinks
	if len(sinks) == 0 {
		sinks = []string{""} // the record can be dead or waiting all the same
	}
	var pending error
	for _, sink := range sinks {
		h := state.Holding(sink)
		switch state.Arrival(w.revision, sink, committed) {
		case reconcile.Dead:
			return retry.Permanent(fmt.Errorf("%w: %s", ErrDead, cmp.Or(h.Reason, state.Reason)))
		case reconcile.Waits:
			return retry.Permanent(fmt.Errorf("%w: %s", ErrWaiting, state.Cause(nil)))
		case reconcile.OnItsWay:
			pending = fmt.Errorf("%s does not have it yet", reconcile.Holding{Sink: sink}.Name())
		case reconcile.Arrived:
		}
	}
	return pending
}

// parentIsComing reports whether a record waits only for the sync to catch up with a parent that the source has.
func (r *round) parentIsComing(ctx context.Context, cause reconcile.Cause, depth int) (coming bool, err error) {
	kind := r.Kind(cause.Name)
	if cause.Kind != reconcile.NeedsParent || kind == nil || !validID(cause.ID) || depth == 0 {
		return false, nil
	}
	key := StateKey(kind, cause.ID)
	if coming, ok := r.awaitedParents[key]; ok {
		return coming, nil
	}
	source, err := r.source.GetFresh(ctx, kind.Prefix+cause.ID)
	if err != nil {
		return false, err
	}
	if source[0].Seq != 0 && !source[0].Deleted {
		stored, err := r.env.State.GetFresh(ctx, key)
		if err != nil {
			return false, err
		}
		state, _ := DecodeState(stored[0])
		coming = state.Live || state.Seen != revisionOf(source[0])
		if !coming {
			if coming, err = r.parentIsComing(ctx, state.Cause(nil), depth-1); err != nil {
				return false, err
			}
		}
	}
	r.awaitedParents[key] = coming
	return coming, nil
}

// askSource ends the wait for a revision that the key never had, and for a key that is long gone and has no state.
func (r *round) askSource(ctx context.Context, waiters []*waiter, unseen []int, answers []error) error {
	unread := slices.DeleteFunc(slices.Clone(unseen), func(i int) bool { return waiters[i].source != nil })
	for step := range slices.Chunk(unread, sourceStep) {
		queries := make([]store.Query, len(step))
		for n, i := range step {
			queries[n].Last = waiters[i].kind.Prefix + waiters[i].id
		}
		entries, err := r.source.Fetch(ctx, queries...)
		if err != nil {
			return err
		}
		for n, entry := range entries {
			entry.Data = nil
			waiters[step[n]].source = &entry
		}
	}
	var done *uint64
	for _, i := range unseen {
		w := waiters[i]
		state := &r.records[StateKey(w.kind, w.id)].state
		switch source := w.source; {
		case source.Seq != 0 && source.Seq < w.revision:
			if info, err := r.source.Open(ctx); err != nil {
				return err
			} else if info.Config.Mirror != nil {
				continue // it may lag
			}
			answers[i] = retry.Permanent(fmt.Errorf("its newest revision is %d, which is below %d", source.Seq, w.revision))
		case (source.Seq == 0 || source.Deleted) && !state.Live && !state.Dirty:
			if done == nil {
				position, err := r.reader.Position(ctx)
				if err != nil {
					return err
				}
				done = &position.Done
			}
			if *done >= w.revision {
				answers[i] = nil
			}
		}
	}
	return nil
}
