package entity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// blindLimit is the largest batch that claims its keys as new without reading first.
	// That saves a round trip, but a wrong guess costs more than the read does.
	blindLimit = 4
	// maxConflicts and blockedLimit bound how long a work stays in a batch before it becomes a job.
	maxConflicts = 4
	blockedLimit = 15 * time.Second
	// maxStrangerAttempts is about half an hour: long enough for a rolling deploy to bring an instance that knows the key.
	maxStrangerAttempts = 1000
)

// batch is the work on one queue.Batch.
type batch struct {
	*planner
	*queue.Batch
	works  []*work
	rounds int
}

func (s *Syncer) handle(ctx context.Context, items *queue.Batch) {
	loaded := &s.loaded[0]
	if items.Background {
		loaded = &s.loaded[1]
	}
	b := &batch{planner: s.newPlanner(loaded), Batch: items, works: make([]*work, len(items.Items))}
	works := make([]work, len(items.Items))
	for i, item := range items.Items {
		w := &works[i]
		b.works[i], w.item = w, item
		if w.kind, w.id = s.Route(item.Key); w.kind == nil {
			b.postpone(w)
		} else if w.isParent() {
			s.planning.Store(item.Key, make(chan struct{}))
		}
	}
	var rounds errgroup.Group
	rounds.Go(func() error {
		b.runRounds(ctx)
		return nil
	})
	items.Commit(ctx, func(wave []*queue.Item) error { return b.finish(ctx, wave) })
	_ = rounds.Wait()
}

// runRounds takes every work to handed. A work goes round again after a conflict, or once it is no longer blocked.
func (b *batch) runRounds(ctx context.Context) {
	open := slices.Clone(b.works)
	gate := newGate()
	defer gate.close()
	for progress := time.Now(); ; {
		before := len(open)
		open = slices.DeleteFunc(open, func(w *work) bool { return w.stage == handed })
		if len(open) == 0 {
			return
		} else if len(open) < before {
			progress = time.Now()
		}
		ready := gate.sift(open)
		switch {
		case ctx.Err() != nil || queue.Closed(b.queue.Hurry()) || len(ready) == 0 && time.Since(progress) > blockedLimit:
			b.postpone(open...)
		case len(ready) == 0:
			gate.wait(ctx)
		default:
			_ = b.queue.Persist(ctx, func() error { return b.round(ctx, ready) }) // fails only when ctx has ended
		}
	}
}

func (b *batch) round(ctx context.Context, works []*work) (err error) {
	b.rounds++
	works = slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return w.stage == handed || w.stage == blocked })
	if !b.Ticket.Held() || queue.Closed(b.queue.Hurry()) {
		b.postpone(works...)
		return nil
	}
	defer func() {
		for _, w := range works {
			if err != nil && w.stage != handed {
				w.stage, w.fresh = toRead, true
			}
		}
	}()
	if b.rounds == 1 && b.guessable() {
		return b.blindRound(ctx, works)
	}
	found, err := b.openAndFetch(ctx, inStage(works, toRead))
	if err != nil {
		return err
	}
	if err := b.take(ctx, found); err != nil {
		return err
	}
	if b.rounds == 1 && slices.ContainsFunc(works, (*work).isParent) {
		// The others may be their children, whose builds would only be thrown away in this round.
		works = slices.DeleteFunc(works, func(w *work) bool { return !w.isParent() })
	}
	won, err := b.planAndClaim(ctx, works, false)
	if err != nil {
		return err
	}
	return b.launch(ctx, won)
}

func (b *batch) guessable() bool {
	return len(b.works) <= blindLimit && !slices.ContainsFunc(b.works, func(w *work) bool {
		return len(w.item.Requests) > 0 || w.redelivered()
	})
}

// blindRound claims the works as new while their states are still on their way, for those that are not.
func (b *batch) blindRound(ctx context.Context, works []*work) error {
	var found *stored
	var reading errgroup.Group
	reading.Go(func() (err error) {
		found, err = b.fetch(ctx, works, false)
		return err
	})
	for _, w := range works {
		w.stage = toPlan
	}
	won, err := b.planAndClaim(ctx, works, true)
	if readErr := reading.Wait(); err != nil || readErr != nil {
		return cmp.Or(err, readErr)
	}
	for i, w := range works {
		switch {
		case w.stage == handed:
		case w.claimed && found.markers[i] != "":
			w.stage, w.marker = toPlan, found.markers[i]
		case !w.claimed:
			w.stage = toRead
		}
	}
	if err := b.take(ctx, found); err != nil {
		return err
	}
	return b.launch(ctx, inStage(won, planned))
}

func (b *batch) openAndFetch(ctx context.Context, works []*work) (*stored, error) {
	var opening errgroup.Group
	opening.Go(func() error { return b.Ticket.Open(ctx) })
	found, err := b.fetch(ctx, works, b.rounds > 1)
	return found, cmp.Or(opening.Wait(), err)
}

// take applies what was read, and lets go of the works that have nothing to do here and now.
func (b *batch) take(ctx context.Context, found *stored) error {
	busy, err := b.apply(ctx, found, b.Ticket.ID)
	if err != nil {
		return err
	}
	b.postpone(busy...)
	for _, w := range found.works {
		// Whoever stored a state after the one that failed has taken the retry over.
		if w.stage == toPlan && !w.claimed && w.only(func(ask queue.Request) bool { return ask.Reason == queue.Retry && ask.Token < w.seq }) {
			b.hand(w, unchanged)
		}
	}
	return nil
}

// postpone leaves works to a job.
func (b *batch) postpone(works ...*work) {
	for _, w := range works {
		attempt := 0
		for _, ask := range w.item.Requests {
			attempt = max(attempt, ask.Attempt)
		}
		asks := slices.Clone(w.item.Requests)
		if len(w.item.Deliveries) > 0 || w.claimed {
			asks = append(asks, queue.Request{Key: w.item.Key})
		}
		if w.inDoubt {
			asks = append(asks, queue.Request{Key: w.item.Key, Reason: queue.Recover})
		}
		delay := retry.Quick.Delay(attempt + 1)
		if w.parentBehind != "" {
			// In the same job, so that they come in the same batch.
			w.item.Again(delay, queue.Request{Key: w.parentBehind})
		}
		slices.SortFunc(asks, compareAsks)
		for _, ask := range slices.CompactFunc(asks, func(a, b queue.Request) bool { return compareAsks(a, b) == 0 }) {
			if ask.Attempt = attempt + 1; w.kind != nil || attempt < maxStrangerAttempts {
				w.item.Again(delay, ask)
			}
		}
		b.hand(w, postponed)
	}
}

// hand passes a work that sends nothing to the commit.
func (b *batch) hand(w *work, how ending) {
	w.ending = how
	b.leaveRounds(w)
	b.Done(w.item)
}

func (b *batch) leaveRounds(w *work) {
	if w.stage = handed; w.isParent() {
		if planning, ok := b.planning.LoadAndDelete(w.item.Key); ok {
			close(planning.(chan struct{})) //nolint:forcetypeassert // handle stores nothing else
		}
	}
}
