package entity

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// commit stores all that must be durable before a wave's claims count as committed. It is repeated after an error.
func (b *batch) commit(ctx context.Context, wave []*queue.Item) error {
	works := make([]*work, 0, len(wave))
	var abandoned []string
	now := time.Now()
	for _, item := range wave {
		if w := b.works[item.Index]; w.ending == claimed {
			b.takeAnswers(w, reconcile.At(now))
			works = append(works, w)
		} else if w.mayBeClaimed {
			abandoned = append(abandoned, item.Key)
		}
	}
	if err := b.abandon(ctx, b.Ticket.ID, abandoned); err != nil {
		return err
	}
	// The correction is last, because it may let others have the record.
	for _, step := range []func(context.Context, []*work) error{b.putMarkers, b.putNotes, b.scheduleWakes, b.askParents, b.scheduleProbes, b.correctClaims} {
		if err := step(ctx, works); err != nil {
			return err
		}
	}
	for _, item := range wave {
		w := b.works[item.Index]
		if w.ending != postponed {
			b.queueWhatIsLeft(w, reconcile.At(now))
			b.report(ctx, w, now)
			b.remember(w, now)
		}
		b.budget.release(w)
		w.newest, w.older = nil, nil // a slow item keeps the whole batch alive
	}
	return nil
}

// takeAnswers puts what the sinks said into the next state, once.
func (b *batch) takeAnswers(w *work, now reconcile.Time) {
	if w.concluded {
		return
	}
	w.concluded = true
	for i := range w.sinks {
		s := &w.sinks[i]
		claimed := s.holding
		switch m := s.send; {
		case m == nil:
		case m.lingers:
			s.holding = reconcile.Resolve(&s.situation, s.assigned, reconcile.Answer{Outcome: reconcile.Pending, Ticket: b.Ticket.ID})
			w.Next.Claim = reconcile.Claim{}
		case m.answer.Outcome > reconcile.Queued, m.answer.Doubtful:
			s.holding = m.resolve(now)
		case m.answer.Outcome == reconcile.Queued:
			s.holding = m.resolve(s.situation.Now)
		}
		w.uncorrected = w.uncorrected || s.holding != claimed
	}
	if w.uncorrected {
		w.conclude(&w.prior)
	}
}

// correctClaims stores the states of works whose sends did not go as their claims say.
func (b *batch) correctClaims(ctx context.Context, works []*work) error {
	works = slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return !w.uncorrected })
	writes := make([]store.Write, len(works))
	for i, w := range works {
		writes[i] = w.stateWrite()
	}
	seqs, err := b.env.State.Put(ctx, writes...)
	for i, w := range works {
		if seqs[i] != 0 || err == nil {
			w.seq, w.uncorrected = seqs[i], false
		}
	}
	return err
}

func (b *batch) putMarkers(ctx context.Context, works []*work) error {
	if b.markers == nil {
		return nil
	}
	var writes []store.Write
	for _, w := range works {
		want := markerFor(&w.Next)
		if w.Action != reconcile.Keep && !w.Next.Dirty && (w.Next.Live || len(w.sinks) > 0) && w.marker != want && validID(w.id) {
			writes = append(writes, store.Write{Key: markerKey(w), Data: markerValues[want]})
		}
	}
	_, err := b.markers.Put(ctx, writes...)
	return err
}

// renotes reports whether the record's dead letter may be missing, or is wanted afresh.
func (w *work) renotes() bool {
	return w.asked.replayed || w.stored.Reason != "" && w.asked.redelivered
}

func (b *batch) putNotes(ctx context.Context, works []*work) error {
	var removed, unreadable []notes.Ref
	var replaced, added []notes.Note
	for _, w := range works {
		set := func(status notes.Status, had bool, note notes.Note) {
			note.Ref, note.Queue, note.Key = notes.Ref{Status: status, Kind: w.kind.Name, ID: w.id}, queueName, w.key
			switch {
			case note.Cause == "" && had:
				removed = append(removed, note.Ref)
			case note.Cause == "":
			case had:
				replaced = append(replaced, note)
			default:
				added = append(added, note)
			}
		}
		stored, next, unsure := &w.stored, &w.Next, w.prior.Interrupted || w.lost
		if unsure || next.Waits != stored.Waits {
			note := notes.Note{Cause: next.Waits}
			if err := w.lastError(); err != nil {
				note.Reason = err.Error()
			}
			set(notes.Waiting, unsure || stored.Waits != "", note)
		}
		unsure = unsure || w.renotes()
		switch {
		case !unsure && next.Reason == stored.Reason && (next.Reason == "" || next.Seen == stored.Seen):
		case next.Reason == "":
			set(notes.Dead, true, notes.Note{})
		case w.newest != nil && next.Deleted && next.Good == nil:
			set(notes.Dead, true, notes.Note{Cause: next.Reason}) // a deleted record's body is not ours to keep
		case w.newest != nil:
			set(notes.Dead, unsure || stored.Reason != "", notes.Note{Cause: next.Reason, Body: w.newest.data})
		case w.asked.replayed:
			unreadable = append(unreadable, notes.Ref{Status: notes.Dead, Kind: w.kind.Name, ID: w.id})
		}
	}
	if err := b.engine.Notes().FailAgain(ctx, unreadable...); err != nil {
		return err
	}
	if err := b.engine.Notes().Remove(ctx, removed...); err != nil {
		return err
	}
	if err := b.engine.Notes().Put(ctx, replaced...); err != nil {
		return err
	}
	return b.engine.Notes().Add(ctx, added...)
}

// lastError returns why the record's build or one of its sends has just failed, or nil.
func (w *work) lastError() error {
	if w.err != nil {
		return w.err
	}
	for i := range w.sinks {
		if m := w.sinks[i].send; m != nil && !m.lingers && m.answer.Outcome == reconcile.Failed {
			return m.failure()
		}
	}
	return nil
}

// queueWhatIsLeft stores a job for each thing that the state still waits for, unless one is stored already.
func (b *batch) queueWhatIsLeft(w *work, now reconcile.Time) {
	if w.ending == claimed && w.seq == 0 {
		w.item.AgainOn(b.queue, 0, queue.Request{Key: w.key, Reason: queue.Recover}) // the claim was taken from us
		return
	}
	all := w.asked.requeue || w.prior.Interrupted
	if blocked := w.Next.Retry; blocked.Blocked.Kind != "" {
		if all || blocked != w.stored.Retry || w.asked.retried && blocked.Due <= now {
			b.queueRetry(w, now)
		}
		if w.Action == reconcile.Keep {
			return // nothing can be sent until it is built
		}
	} else if w.stored.Blocked.Kind != "" {
		all = true
	}
	for i := range w.sinks {
		s := &w.sinks[i]
		h, had := s.holding, w.stored.Holding(s.key)
		consumed := b.backlog != nil && b.backlog.sink == s.Sink && h.Due <= now
		if h.Status == reconcile.Owed && (all || consumed || had.Status != reconcile.Owed || h.Urgent != had.Urgent || h.Due != had.Due) {
			w.item.AgainOn(s.backlogFor(h).queue, h.Due.Until(now), queue.Request{Key: w.key, Reason: due})
		}
		if repeat := h.Doubt.Repeat; repeat != 0 && h.Status == reconcile.InStep && (all || repeat != had.Doubt.Repeat || had.Status != h.Status) {
			w.item.AgainOn(b.queue, repeat.Until(now), queue.Request{Key: w.key, Reason: queue.Retry})
		}
	}
}

func (b *batch) queueRetry(w *work, now reconcile.Time) {
	cause, delay := w.Next.Blocked, w.Next.Due.Until(now)
	if from := b.backlogOf(cause); from != nil {
		w.item.AgainOn(from.queue, delay, queue.Request{Key: w.key, Reason: due, Since: int64(w.asked.askAfter)})
		return
	}
	w.item.AgainOn(b.queue, delay, queue.Request{Key: w.key, Reason: queue.Retry})
	if cause.Kind == reconcile.ParentBehind {
		w.item.AgainOn(b.queue, 0, queue.Request{Key: b.Kind(cause.Name).Prefix + cause.ID, Reason: reshare})
	}
}

// backlogOf returns where a record waits that is blocked for that cause, or nil for the main queue.
func (s *Syncer) backlogOf(cause reconcile.Cause) *backlog {
	if cause.Kind == reconcile.BuildIsSlow {
		return s.slowBuilds
	}
	if l := s.lookup(cause.Name); l != nil && cause.Kind == reconcile.LookupFails {
		return l.backlog
	}
	return nil
}
