package entity

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const maxReason = 500

// finish stores all that must be durable before a wave's claims count as committed. It is repeated after an error.
func (b *batch) finish(ctx context.Context, wave []*queue.Item) error {
	works := make([]*work, 0, len(wave))
	var abandoned []string
	for _, item := range wave {
		if w := b.works[item.Index]; w.ending == committed {
			works = append(works, w)
		} else if w.claimed {
			abandoned = append(abandoned, item.Key)
		}
	}
	if err := b.abandon(ctx, b.Ticket.ID, abandoned); err != nil {
		return err
	}
	for _, step := range []func(context.Context, []*work) error{b.storeFailures, b.putMarkers, b.putNotes, b.scheduleWakes, b.scheduleProbes} {
		if err := step(ctx, works); err != nil {
			return err
		}
	}
	now := time.Now()
	for _, w := range works {
		b.askAgain(w, now)
	}
	for _, item := range wave {
		w := b.works[item.Index]
		b.report(ctx, w, now)
		b.release(w)
		w.plan, w.newest, w.older = plan{}, nil, nil // a slow item keeps the whole batch alive
	}
	return nil
}

// fail turns the plan into one that is tried again, or into a dead letter.
func (w *work) fail(err error) {
	next := &w.next
	w.err, next.Dirty, next.Attempts, next.Waits = err, true, w.prior.Attempts, "retrying its build"
	if f, ok := errors.AsType[*failure](err); ok {
		next.Waits = "retrying " + f.dependency.Name
	}
	if tried(err) {
		next.Attempts++
	}
	if retry.IsPermanent(err) {
		next.Waits, next.Reason = "", reason(err)
	}
}

func reason(err error) string { return cmp.Or(notes.Clip(err.Error(), maxReason), "malformed") }

// sendError returns the failure that decides what becomes of the work: one that a retry may cure comes first.
func (w *work) sendError() (unanswered bool, decisive error) {
	for i := range w.sends {
		err := w.sends[i].err
		if err != nil && (decisive == nil || retry.IsPermanent(decisive) || !tried(decisive) && !retry.IsPermanent(err)) {
			decisive = err
		}
		unanswered = unanswered || errors.Is(err, dependency.ErrTimeout) || errors.Is(err, context.DeadlineExceeded)
	}
	return unanswered, decisive
}

// storeFailures corrects the claims of works whose sends failed.
func (b *batch) storeFailures(ctx context.Context, works []*work) error {
	var failed []*work
	var writes []store.Write
	for _, w := range works {
		if unanswered, err := w.sendError(); err != nil && !w.failureStored {
			if w.fail(err); unanswered {
				w.next.Unsure = time.Now().UnixMicro()
			}
			w.next.Confirmed = nil
			for i := range w.sends {
				if m := &w.sends[i]; m.err == nil {
					w.next.Confirmed = append(w.next.Confirmed, m.fingerprint())
				}
			}
			failed, writes = append(failed, w), append(writes, w.stateWrite())
		}
	}
	seqs, err := b.env.State.Put(ctx, writes...)
	for i, w := range failed {
		if seqs[i] != 0 || err == nil {
			w.seq, w.failureStored = seqs[i], true
		}
	}
	return err
}

func (b *batch) putMarkers(ctx context.Context, works []*work) error {
	if b.markers == nil {
		return nil
	}
	var writes []store.Write
	values := map[marker][]byte{markerLive: []byte(markerLive), markerDeleted: []byte(markerDeleted)}
	for _, w := range works {
		want := markerDeleted
		if w.next.Live {
			want = markerLive
		}
		if w.err == nil && w.sending && (w.next.Live || len(w.sends) > 0) && w.marker != want {
			writes = append(writes, store.Write{Key: markerKey(w), Data: values[want]})
		}
	}
	_, err := b.markers.Put(ctx, writes...)
	return err
}

// renotes reports whether the record's dead letter may be missing, or is wanted afresh.
func (w *work) renotes() bool {
	return w.asked(queue.Replay) || w.prior.Reason != "" && w.redelivered()
}

func (b *batch) putNotes(ctx context.Context, works []*work) error {
	var stale []notes.Ref
	var fresh, again []notes.Note
	for _, w := range works {
		prior, next, unsure := &w.prior, &w.next, w.interrupted()
		replace := func(status notes.Status, had bool, note notes.Note) {
			note.Ref, note.Queue, note.Key = notes.Ref{Status: status, Kind: w.kind.Name, ID: w.id}, queueName, w.item.Key
			if had && note.Cause != "" && status == notes.Dead {
				again = append(again, note)
				return
			}
			if had {
				stale = append(stale, note.Ref)
			}
			if note.Cause != "" {
				fresh = append(fresh, note)
			}
		}
		if unsure || next.Waits != prior.Waits {
			note := notes.Note{Cause: next.Waits}
			if w.err != nil {
				note.Reason = w.err.Error()
			}
			replace(notes.Waiting, unsure || prior.Waits != "", note)
		}
		unsure = unsure || w.renotes()
		switch {
		case !unsure && next.Reason == prior.Reason && (next.Reason == "" || next.Seen == prior.Seen):
		case next.Reason == "":
			replace(notes.Dead, true, notes.Note{})
		case w.newest != nil && next.Deleted && next.Good == nil:
			replace(notes.Dead, true, notes.Note{Cause: next.Reason}) // a deleted record's body is not ours to keep
		case w.newest != nil:
			replace(notes.Dead, unsure || prior.Reason != "", notes.Note{Cause: next.Reason, Body: w.newest.data})
		}
	}
	if err := b.engine.Notes().Remove(ctx, stale...); err != nil {
		return err
	}
	if err := b.engine.Notes().Put(ctx, again...); err != nil {
		return err
	}
	return b.engine.Notes().Add(ctx, fresh...)
}

// askAgain asks for the retry or the settling send that the work has earned.
func (b *batch) askAgain(w *work, now time.Time) {
	key := w.item.Key
	switch {
	case w.seq == 0:
		w.item.Again(0, queue.Request{Key: key, Reason: queue.Recover}) // the claim was taken from us
	case retry.IsPermanent(w.err):
	case errors.Is(w.err, errStopping):
		w.item.Again(0, queue.Request{Key: key, Reason: queue.Retry, Token: w.seq})
	case w.err != nil:
		attempts := w.next.Attempts
		if f, ok := errors.AsType[*failure](w.err); ok && f.dependency.Down() {
			attempts = min(attempts, 2) // the pause paces it, and it should be ready when that ends
		}
		w.item.Again(retry.Stored.Delay(attempts), queue.Request{Key: key, Reason: queue.Retry, Token: w.seq})
	case b.mayBeOvertaken(w, now):
		w.item.Again(b.config.Settle, queue.Request{Key: key, Reason: whySettle, Token: uint64(w.next.Sent)}) //nolint:gosec // a time after 1970
	}
}

// mayBeOvertaken reports whether the work's sends closely followed one that could still be applied after them.
func (b *batch) mayBeOvertaken(w *work, now time.Time) bool {
	if len(w.sends) == 0 || w.prior.Sent == 0 {
		return false
	}
	if w.settling() && !w.unfinished() && w.next.same(&w.prior) {
		return false
	}
	recently := now.Add(-2 * b.config.Settle).UnixMicro()
	if w.next.Unsure > recently {
		return true
	}
	for i := range w.sends {
		if w.prior.Sent > recently && w.sends[i].sink.queued.Load() >= w.prior.Sent {
			return true
		}
	}
	return false
}
