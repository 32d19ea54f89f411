package entity

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
)

const (
	// blindLimit is the largest batch that claims its keys without reading first.
	// That saves a round trip, but a wrong guess costs more than the read does.
	blindLimit = 4
	// maxConflicts and pausedLimit bound how long a work stays in a batch before it becomes a job.
	maxConflicts = 4
	pausedLimit  = 15 * time.Second
	// maxStrangerAttempts is about half an hour: long enough for a rolling deploy to bring an instance that knows the key.
	maxStrangerAttempts = 1000
)

// batch is the work on one queue.Batch.
type batch struct {
	*planner
	*queue.Batch
	works  []*work
	rounds int

	// mu guards the progress of sends.
	mu sync.Mutex
	// lingering are the sends that had no answer when their claims were given up, and answers is told of each answer.
	lingering []*send
	answers   chan struct{}
	timers    []*time.Timer
}

func (s *Syncer) handle(ctx context.Context, items *queue.Batch, from *backlog, budget *budget) {
	class := deliver.Fresh
	if items.Background || from != nil {
		class = deliver.Background
	}
	b := &batch{
		planner: s.newPlanner(ctx, from, budget, class), Batch: items,
		works: make([]*work, len(items.Items)), answers: make(chan struct{}, 1),
	}
	works, now := make([]work, len(items.Items)), reconcile.At(time.Now())
	for i, item := range items.Items {
		w := &works[i]
		b.works[i], w.item, w.key, w.asked, w.marker = w, item, item.Key, askedOf(item, now), s.noMarker()
		w.kind, w.id = s.Route(item.Key)
		switch {
		case w.kind == nil:
			b.postpone(w)
		case w.asked.onlyRegrouped:
			b.putOff(w)
		case w.isParent() && from == nil:
			s.planning.Store(item.Key, make(chan struct{}))
		}
	}
	var rounds sync.WaitGroup
	rounds.Go(func() { b.runRounds(ctx) })
	items.Commit(ctx, func(wave []*queue.Item) error { return b.commit(ctx, wave) })
	rounds.Wait()
	for _, timer := range b.timers {
		timer.Stop()
	}
	b.awaitLingering(ctx)
}

// runRounds takes every work to handed. A work goes round again after a conflict, or once it is no longer paused.
func (b *batch) runRounds(ctx context.Context) {
	open := slices.Clone(b.works)
	gate := newGate(batchPatience)
	defer gate.close()
	for progress := time.Now(); ; {
		before := len(open)
		open = slices.DeleteFunc(open, func(w *work) bool { return w.phase == handed })
		if len(open) == 0 {
			return
		} else if len(open) < before {
			progress = time.Now()
		}
		ready := gate.sift(open)
		switch {
		case ctx.Err() != nil || b.hurried() || len(ready) == 0 && time.Since(progress) > pausedLimit && !slices.ContainsFunc(open, (*work).gathering):
			b.postpone(open...)
		case len(ready) == 0:
			gate.wait(ctx)
		default:
			_ = b.queue.Persist(ctx, func() error { return b.round(ctx, ready) }) // fails only when ctx has ended
		}
	}
}

// hurried reports whether a stop has left no time to start anything.
func (b *batch) hurried() bool { return queue.Closed(b.Hurry()) }

func (b *batch) round(ctx context.Context, works []*work) (err error) {
	b.rounds++
	works = slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return w.phase == handed || w.phase == paused })
	if !b.Ticket.Held() || b.hurried() {
		b.postpone(works...)
		return nil
	}
	defer func() {
		for _, w := range works {
			if err != nil && w.phase != handed {
				w.phase, w.fresh = toRead, true
				b.budget.releaseChildren(w) // they are read after the state
			}
		}
	}()
	if b.rounds == 1 && b.guessable() {
		return b.blindRound(ctx, works)
	}
	found, err := b.openAndFetch(ctx, inPhase(works, toRead))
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
		return len(w.item.Requests) > 0 || w.asked.redelivered
	})
}

// blindRound claims the works on a guess at their states, while those are still on their way for any wrong guess.
func (b *batch) blindRound(ctx context.Context, works []*work) error {
	var found *reading
	var reads errgroup.Group
	reads.Go(func() (err error) {
		found, err = b.fetch(ctx, works, false)
		return err
	})
	for _, w := range works {
		b.guess(w, reconcile.At(time.Now()))
	}
	won, err := b.planAndClaim(ctx, works, true)
	if readErr := reads.Wait(); err != nil || readErr != nil {
		return cmp.Or(err, readErr)
	}
	var doubted []*work
	for i, w := range works {
		switch {
		case w.phase == handed:
		case w.mayBeClaimed && found.markers[i] != w.marker && w.prior.Sent != 0:
			doubted = append(doubted, w)
		case w.mayBeClaimed && found.markers[i] != w.marker:
			w.phase, w.marker = toPlan, found.markers[i]
		case !w.mayBeClaimed:
			w.phase = toRead
			b.budget.releaseChildren(w)
		}
	}
	if err := b.take(ctx, found); err != nil {
		return err
	}
	for _, w := range doubted {
		w.phase = toRead // the marker may be from a replica that lags
		b.budget.releaseChildren(w)
	}
	return b.launch(ctx, inPhase(won, planned))
}

func (b *batch) openAndFetch(ctx context.Context, works []*work) (*reading, error) {
	var opening errgroup.Group
	opening.Go(func() error { return b.Ticket.Open(ctx) })
	found, err := b.fetch(ctx, works, b.rounds > 1)
	return found, cmp.Or(opening.Wait(), err)
}

// take applies what was read, and lets go of the works that another batch holds.
func (b *batch) take(ctx context.Context, found *reading) error {
	held, err := b.apply(ctx, found, b.Ticket.ID)
	if err != nil {
		return err
	}
	b.postpone(held...)
	for _, w := range found.works {
		// A revision that was sent before has come again from a new consumer. Another program may have had the old one.
		if created := b.reader.ConsumerCreated(); w.asked.delivered && w.seq != 0 && w.written.Before(created) {
			w.asked.resendBefore = max(w.asked.resendBefore, reconcile.At(created))
		}
	}
	return nil
}

// postpone leaves works to a job.
func (b *batch) postpone(works ...*work) {
	for _, w := range works {
		requests := slices.Clone(w.item.Requests)
		if w.asked.delivered || w.mayBeClaimed {
			requests = append(requests, queue.Request{Key: w.key})
		}
		if w.inDoubt {
			requests = append(requests, queue.Request{Key: w.key, Reason: queue.Recover})
		}
		delay := retry.Quick.Delay(w.asked.postponed + 1)
		if w.plan != nil && w.parentBehind != "" {
			// With the same delay, so that they come in the same batch. Its share may be missing from a state that is in order.
			parent := queue.Request{Key: w.parentBehind}
			if w.asked.postponed > 3 {
				parent.Reason = reshare
			}
			w.item.AgainOn(b.queue, delay, parent)
		}
		slices.SortFunc(requests, compareRequests)
		for _, r := range slices.CompactFunc(requests, func(a, b queue.Request) bool { return compareRequests(a, b) == 0 }) {
			r.Attempt = w.asked.postponed + 1
			switch {
			case w.kind == nil && r.Attempt > maxStrangerAttempts:
			case r.Reason == due:
				w.item.Again(delay, r)
			default:
				w.item.AgainOn(b.queue, delay, r)
			}
		}
		b.hand(w, postponed)
	}
}

func compareRequests(a, b queue.Request) int {
	return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Since, b.Since), bytes.Compare(a.Data, b.Data))
}

// hand passes a work that sends nothing to the commit.
func (b *batch) hand(w *work, how ending) {
	w.ending = how
	b.leaveRounds(w)
	b.Done(w.item)
}

func (b *batch) leaveRounds(w *work) {
	w.phase = handed
	if w.isParent() && b.backlog == nil {
		if planning, ok := b.planning.LoadAndDelete(w.key); ok {
			close(planning.(chan struct{})) //nolint:forcetypeassert // handle stores nothing else
		}
	}
}
