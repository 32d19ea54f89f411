package inbox

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// commit stores what became of a wave of tasks. It fails only when ctx ends, and the ticket then brings
// each of them back with a Recover ask, which makes up for whichever of these stages was missed.
func (b *batch) commit(ctx context.Context, wave []*queue.Item) error {
	tasks := make([]*task, len(wave))
	var claimed []*task
	held := 0
	for i, item := range wave {
		t := &b.tasks[item.Index]
		if tasks[i], held = t, held+t.held; t.claimed {
			claimed = append(claimed, t)
		}
	}
	var change noteChanges
	if err := b.release(ctx, claimed, &change); err != nil {
		return err
	}
	if err := b.journal.drop(ctx, claimed); err != nil {
		return err
	}
	for _, t := range tasks {
		if !t.claimed && t.End != "" && t.asked(queue.Recover) {
			change.remove = append(change.remove, b.staleNotes(t)...)
		}
	}
	if err := b.queue.Persist(ctx, func() error { return change.apply(ctx, b.notes) }); err != nil {
		return err
	}
	if err := b.passTurns(ctx, tasks); err != nil {
		return err
	}
	for _, t := range tasks {
		if !t.claimed && t.asked(queue.Replay) {
			if err := b.queue.Persist(ctx, func() error { return b.replay(ctx, t) }); err != nil {
				return err
			}
		}
		t.event, t.letter = event{}, nil // a slow event keeps the batch alive
	}
	b.memory.Release(int64(held))
	return nil
}

type noteChanges struct {
	put    []notes.Note
	remove []notes.Ref
}

func (c *noteChanges) apply(ctx context.Context, store *notes.Store) error {
	if err := store.Remove(ctx, c.remove...); err != nil {
		return err
	}
	return store.Put(ctx, c.put...)
}

// staleNotes names the notes that an event with no problem must not have.
func (b *batch) staleNotes(t *task) []notes.Ref {
	if t.End == dead {
		return []notes.Ref{b.ref(notes.Waiting, t.key)}
	}
	return []notes.Ref{b.ref(notes.Waiting, t.key), b.ref(notes.Dead, t.key)}
}

// release writes the records of claimed tasks without their claims, and collects the notes that must change.
func (b *batch) release(ctx context.Context, tasks []*task, change *noteChanges) error {
	var letters []notes.Note
	var events []*event
	before := make([]record, len(tasks))
	for i, t := range tasks {
		if before[i] = t.record; t.seq == 0 {
			continue // lost in a step
		}
		if t.letter != nil {
			letters = append(letters, *t.letter)
		}
		t.record, events = t.released(), append(events, &t.event)
	}
	// A dead letter is stored before the record that it replaces is erased.
	if err := b.queue.Persist(ctx, func() error { return b.notes.Put(ctx, letters...) }); err != nil {
		return err
	}
	if err := b.save(ctx, events...); err != nil {
		return err
	}
	for i, t := range tasks {
		if t.seq == 0 {
			t.item.Again(0, queue.Request{Key: t.key, Reason: queue.Recover})
			continue
		}
		if was := before[i]; was.Untidy || was.Problem != t.Problem {
			change.remove = append(change.remove, b.staleNotes(t)...)
			if t.waiting != nil {
				change.put = append(change.put, *t.waiting)
				b.env.Log.Warn("event will be tried again", "key", b.name+":"+t.waiting.ID, "reason", t.Problem)
			}
		}
		b.follow(ctx, t, time.UnixMicro(before[i].Added))
	}
	return nil
}

// released returns the record that the task's try leaves behind.
func (t *task) released() record {
	switch t.outcome { //nolint:exhaustive // the others leave the event pending
	case telemetry.Applied:
		return record{End: done, Place: t.Place}
	case telemetry.Dead:
		return record{End: dead, Place: t.Place}
	}
	rec := t.record
	if rec.Ticket, rec.Problem, rec.Untidy = "", "", false; t.waiting != nil {
		rec.Problem = t.waiting.Reason
	}
	return rec
}

// follow counts the outcome of a try, and asks for the next one.
func (b *batch) follow(ctx context.Context, t *task, added time.Time) {
	wait := time.Until(time.UnixMilli(t.Due))
	switch t.outcome { //nolint:exhaustive // the default is a suspended try
	case telemetry.Applied:
		b.counts.Count(t.outcome, 1)
		b.counts.Confirmed(ctx, time.Since(added))
	case telemetry.Dead:
		b.reportDead(ctx, *t.letter)
	case telemetry.Retried, telemetry.Waiting:
		b.counts.Count(t.outcome, 1)
		t.item.Again(roundUp(wait), askFor(&t.event, queue.Retry))
	default:
		t.item.Again(roundUp(wait), askFor(&t.event, whyDue))
	}
}

// roundUp lets events whose delays differ by moments share a job.
func roundUp(wait time.Duration) time.Duration {
	const grain = 20 * time.Millisecond
	if wait <= 0 {
		return 0
	}
	return max(wait, wait.Truncate(grain)+grain) // the sum can overflow
}
