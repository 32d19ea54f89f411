package inbox

import (
	"context"
	"strings"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
)

// replay makes a dead letter a pending event again. The letter stays until that event's next try has ended.
func (b *batch) replay(ctx context.Context, t *task) error {
	ref := b.ref(notes.Dead, t.key)
	// The record is read first, so the letter cannot be older than the record that we replace.
	events, err := b.read(ctx, t.key)
	if err != nil {
		return err
	}
	body, found, err := b.notes.Body(ctx, ref)
	if err != nil || !found {
		return err
	}
	if strings.HasPrefix(t.key, unreadablePrefix) {
		a := b.receive("", nil, body)
		if a.unreadable != nil {
			b.reportDead(ctx, *a.unreadable)
			return b.restate(ctx, ref, a.unreadable.Cause)
		}
		if err := b.accept(ctx, []*arrival{a}); err != nil {
			return err
		}
		return b.notes.Remove(ctx, ref)
	}
	e := &events[0]
	if e.End == Done || e.End == Cancelled {
		return b.notes.Remove(ctx, ref)
	}
	if !e.pending() {
		if e.record, err = decodeRecord(body); err != nil {
			e.record = record{Message: true, Untidy: true, data: body}
		}
		e.Added++ // a new entry in its line, since others may have seen that the old one's event had ended
		if err := b.save(ctx, e); err != nil {
			return err
		}
		if e.seq == 0 {
			t.postpone(soon)
			return nil
		}
	}
	t.item.Again(0, requestFor(e, queue.Look))
	return nil
}

// restate writes a letter again, which tells whoever replayed it that it has failed once more.
func (b *batch) restate(ctx context.Context, ref notes.Ref, cause string) error {
	found, err := b.notes.Find(ctx, ref)
	if err != nil || len(found) == 0 {
		return err
	}
	return b.notes.Restate(ctx, found[0], cause)
}
