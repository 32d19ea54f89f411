package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

// commit stores what became of a wave of tasks. It fails only when ctx ends, and the ticket then brings
// each of them back with a Recover request, which makes up for whichever of these stages was missed.
func (b *batch) commit(ctx context.Context, wave []*queue.Item) error {
	tasks := mapped(wave, func(item *queue.Item) *task { return &b.tasks[item.Index] })
	claimed := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.claimed })
	var change noteChanges
	if err := b.release(ctx, claimed, &change); err != nil {
		return err
	}
	if err := b.passTurns(ctx, tasks); err != nil {
		return err
	}
	if err := b.journal.drop(ctx, claimed); err != nil {
		return err
	}
	for _, t := range tasks {
		if !t.claimed && (t.End != "" && t.asked(queue.Recover) || t.absent && (t.asked(queue.Recover) || t.asked(queue.Retry))) {
			change.remove = append(change.remove, b.staleNotes(t)...)
		}
	}
	if err := b.persist(ctx, func() error {
		if err := b.dropMail(ctx, tasks); err != nil {
			return err
		}
		return change.apply(ctx, b.notes)
	}); err != nil {
		return err
	}
	held := 0
	for _, t := range tasks {
		if !t.claimed && t.asked(queue.Replay) {
			if err := b.persist(ctx, func() error { return b.replay(ctx, t) }); err != nil {
				return err
			}
		}
		t.event, t.verdict.result = event{}, nil // a slow event keeps the batch alive
		held += t.held
	}
	b.memory.Release(int64(held))
	return nil
}

// dropMail deletes the cancels and signals that the tasks' stored records have taken.
func (b *batch) dropMail(ctx context.Context, tasks []*task) error {
	var keys []string
	for _, t := range tasks {
		if t.seq == 0 || !t.claimed && t.End == "" {
			continue
		}
		if t.cancel.Load() != 0 && (t.End != "" || t.has(cancelMark)) {
			keys = append(keys, b.cancelKey(t.key))
		}
		if t.try.signalled.Load() || t.asked(queue.Recover) {
			keys = append(keys, mapped(t.signals(), func(name string) string { return b.signalKey(t.key, name) })...)
		}
	}
	for part := range slices.Chunk(keys, unsizedRead) {
		if err := b.remove(ctx, part...); err != nil {
			return err
		}
	}
	return nil
}

type noteChanges struct {
	put    []notes.Note
	remove []notes.Ref
}

func (c *noteChanges) apply(ctx context.Context, to *notes.Store) error {
	if len(c.remove)+len(c.put) == 0 {
		return nil
	}
	if err := to.Remove(ctx, c.remove...); err != nil {
		return err
	}
	return to.Put(ctx, c.put...)
}

// staleNotes names the notes that an event with no problem must not have. Without a record, a dead letter is the only copy.
func (b *batch) staleNotes(t *task) []notes.Ref {
	if t.End == Dead || t.absent {
		return []notes.Ref{b.ref(notes.Waiting, t.key)}
	}
	return []notes.Ref{b.ref(notes.Waiting, t.key), b.ref(notes.Dead, t.key)}
}

// release stores the events of claimed tasks without their claims, and collects the notes that must change.
func (b *batch) release(ctx context.Context, tasks []*task, change *noteChanges) error {
	type was struct {
		added   int64
		changed bool
	}
	var letters []notes.Note
	var own, finished []*event
	before := make([]was, len(tasks))
	for i, t := range tasks {
		if t.seq == 0 {
			continue // lost in a step
		}
		if t.verdict.state == Dead {
			letters = append(letters, b.letter(t))
		}
		after := t.after(t.verdict)
		before[i], t.record = was{t.Added, t.Untidy || t.Problem != after.Problem}, after
		if t.page != "" && t.End == Done && t.data == nil && t.Signals == nil && !b.outgrown(&t.event) {
			finished = append(finished, &t.event)
		} else {
			own = append(own, &t.event)
		}
	}
	// A dead letter is stored before the record that it replaces is erased.
	if err := b.persist(ctx, func() error { return (&noteChanges{put: letters}).apply(ctx, b.notes) }); err != nil {
		return err
	}
	if err := b.save(ctx, own...); err != nil {
		return err
	}
	if err := b.unpage(ctx, finished); err != nil {
		return err
	}
	for _, letter := range letters {
		b.reportDead(ctx, letter)
	}
	for i, t := range tasks {
		if t.seq == 0 {
			t.item.Again(0, requestFor(&t.event, queue.Recover))
			continue
		}
		if before[i].changed {
			change.remove = append(change.remove, b.staleNotes(t)...)
			if t.verdict.state == Waiting {
				change.put = append(change.put, b.note(notes.Waiting, t.key, t.verdict.cause, t.Problem))
				b.env.Log.Warn("event will be tried again", "key", b.name+":"+store.Text(t.key), "reason", t.Problem)
			}
		}
		b.follow(ctx, t, time.UnixMicro(before[i].added))
	}
	return nil
}

// letter makes the whole record the dead letter's bytes: a replay then repeats no finished step,
// and discarding the letter leaves nothing behind.
func (b *batch) letter(t *task) notes.Note {
	kept := t.revivable()
	letter := b.note(notes.Dead, t.key, t.verdict.reason, "")
	letter.Body = kept.encode()
	letter.Preamble = len(letter.Body) - len(kept.data)
	return letter
}

// revivable returns the record with which a dead event goes on.
func (r *record) revivable() record {
	kept := r.after(verdict{state: Queued})
	kept.Failures, kept.Due, kept.Sleeps, kept.Awaits, kept.From, kept.Untidy = 0, 0, nil, nil, "", true
	return kept
}

// follow counts the outcome of a try, and asks for the next one. A sleep or a wait for a signal is no outcome.
func (b *batch) follow(ctx context.Context, t *task, added time.Time) {
	wait := roundUp(time.Until(time.UnixMilli(t.Due)))
	switch t.verdict.state {
	case Done, Cancelled:
		b.counts.Count(telemetry.Applied, 1)
		b.counts.Confirmed(ctx, time.Since(added))
	case Dead:
	case Waiting:
		b.counts.Count(t.verdict.outcome(), 1)
		t.item.Again(wait, requestFor(&t.event, queue.Retry))
	default:
		t.item.Again(wait, requestFor(&t.event, reasonDue))
	}
}

// outcome is how a try that went wrong is counted.
func (v verdict) outcome() telemetry.Outcome {
	switch {
	case v.state == Dead:
		return telemetry.Dead
	case v.putOff:
		return telemetry.Waiting
	}
	return telemetry.Retried
}
