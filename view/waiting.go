package view

import (
	"context"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
)

// A model that has updates and no create is listed by a note. The note and the model are in different stores, so
// whoever starts or ends a wait asks for a check, and the check makes the note agree with the model.
const (
	// checkAfter lets most late creates arrive before a note is written.
	checkAfter = time.Second
	// sweepEvery is for waits that ended with no check: by the first release, or by Apply where no engine runs.
	sweepEvery = 10 * time.Minute

	waitingCause = "needs its create event"
)

func checkOf(id string) queue.Request {
	return queue.Request{Key: waitingKey + id, Reason: queue.Retry}
}

// requestChecks is for targets that were written outside a batch.
func (v *View[M]) requestChecks(ctx context.Context, targets []*target) error {
	var checks []queue.Request
	for _, t := range targets {
		if t.waited || t.waiting {
			checks = append(checks, checkOf(t.id))
		}
	}
	return v.queue.Enqueue(ctx, checkAfter, checks...)
}

// checkWaiting does the checks among a batch's tasks.
func (w *worker[M]) checkWaiting(ctx context.Context, tasks []task) {
	var checks []*task
	var ids []string
	for i := range tasks {
		if id, ok := strings.CutPrefix(tasks[i].item.Key, waitingKey); ok {
			checks, ids = append(checks, &tasks[i]), append(ids, id)
		}
	}
	err := guard(func() error { return w.relist(ctx, ids) })
	if err != nil && ctx.Err() == nil {
		w.diagnose(ctx, err)
	} else if len(ids) > 0 {
		w.health.Answered()
	}
	for _, t := range checks {
		t.failure = err
	}
}

// relist gives a note to each of the models that waits, and takes it from the others. It looks again at each that it
// changed, since a check that ran meanwhile on another instance may have found nothing to undo.
func (v *View[M]) relist(ctx context.Context, ids []string) error {
	for len(ids) > 0 {
		page := ids[:v.chunk(len(ids))]
		changed, err := v.relistOnce(ctx, page)
		if err != nil {
			return err
		}
		ids = append(ids[len(page):], changed...)
	}
	return nil
}

func (v *View[M]) relistOnce(ctx context.Context, ids []string) (changed []string, err error) {
	refs := make([]notes.Ref, len(ids))
	for i, id := range ids {
		refs[i] = notes.Ref{Status: notes.Waiting, Kind: v.config.Name, ID: id}
	}
	kept := v.engine.Notes()
	found, err := kept.Find(ctx, refs...)
	if err != nil {
		return nil, err
	}
	listed := make(map[string]bool, len(found))
	for _, note := range found {
		listed[note.ID] = true
	}
	records, err := loadIDs(ctx, v.store.Load, ids...)
	if err != nil {
		return nil, err
	}
	var added []notes.Note
	var removed []notes.Ref
	for i, id := range ids {
		s, err := readState(records[i])
		switch waits := err == nil && s.waiting(); {
		case waits == listed[id]:
			continue
		case waits:
			added = append(added, notes.Note{Ref: refs[i], Cause: waitingCause, Queue: v.config.Name, Key: waitingKey + id})
		default:
			removed = append(removed, refs[i])
		}
		changed = append(changed, id)
	}
	if err := kept.Remove(ctx, removed...); err != nil {
		return nil, err
	}
	return changed, kept.Add(ctx, added...)
}

// sweepWaiting checks every listed model now and then, until ctx ends.
func (v *View[M]) sweepWaiting(ctx context.Context) {
	for delay := checkAfter; retry.Sleep(ctx, delay); delay = sweepEvery {
		err := v.engine.Notes().OfKind(ctx, notes.Waiting, v.config.Name, func(page []notes.Note) error {
			ids := make([]string, len(page))
			for i, note := range page {
				ids[i] = note.ID
			}
			return guard(func() error { return v.relist(ctx, ids) })
		})
		if err != nil {
			v.log.DebugContext(ctx, "the check of waiting models failed", "error", err.Error())
		}
	}
}
