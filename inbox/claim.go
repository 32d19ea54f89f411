package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
)

// soon is when to look again at an event that another instance got to first.
const soon = 100 * time.Millisecond

// claim reads the events of tasks and takes those that can run now. It fails only when ctx ends.
func (b *batch) claim(ctx context.Context, tasks []*task) error {
	var taken []bool
	var signalled map[*task]bool
	if err := b.persist(ctx, func() (err error) {
		if err = b.load(ctx, tasks); err != nil {
			return err
		}
		taken, err = b.env.Tickets.Held(ctx, mapped(tasks, func(t *task) queue.Claim { return queue.Claim{Key: t.key, Ticket: t.Ticket} }))
		if err != nil {
			return err
		}
		signalled, err = b.signalled(ctx, tasks)
		return err
	}); err != nil {
		return err
	}

	var ready []*task
	for i, t := range tasks {
		t.absent = t.seq == 0
		switch wait := time.Until(time.UnixMilli(t.Due)); {
		case !t.pending():
		case taken[i]:
			t.postponeWhileTaken()
		case wait > 0 && !signalled[t] && !t.hurried():
			// Any other request comes on top of the one that will end the wait.
			if t.asked(reasonDue) || t.asked(queue.Retry) || t.asked(queue.Recover) {
				t.postpone(roundUp(wait))
			}
		case !b.Ticket.Held():
			t.postpone(soon)
		default:
			if t.cancel.Load() != 0 {
				t.markCancelled()
			}
			ready = append(ready, t)
		}
	}
	if err := b.persist(ctx, func() error { return b.inherit(ctx, ready) }); err != nil {
		return err
	}
	ready, err := b.takeTurns(ctx, tasks, ready)
	if err != nil {
		return err
	}
	return b.take(ctx, ready)
}

// hurried reports whether a cancel that is news to the event, or an operator, ends its wait.
func (t *task) hurried() bool {
	return t.cancel.Load() != 0 && !t.has(cancelMark) || t.asked(queue.Replay) && t.Problem != ""
}

// load fills in the tasks' events and cancels. An event that is recent or unclaimed in its page needs no read of its own.
func (b *batch) load(ctx context.Context, tasks []*task) error {
	recent, paged := b.recent.take(mapped(tasks, func(t *task) string { return t.item.Key })), pageSet{}
	var cancelled []*task
	for i, t := range tasks {
		t.event = recent[i]
		t.key = t.item.Key
		if page := t.hint(); t.seq == 0 && page != "" {
			paged.add(page, &t.event)
		}
		if t.asked(reasonCancel) {
			cancelled = append(cancelled, t)
		}
	}
	if err := b.readUnclaimed(ctx, paged); err != nil {
		return err
	}
	unread := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.seq != 0 })
	events, err := b.read(ctx, mapped(unread, func(t *task) string { return t.key })...)
	if err != nil {
		return err
	}
	for i, t := range unread {
		t.event = events[i]
	}
	// A cancel's own request comes sooner than the instance's news of it.
	if err := b.readCancels(ctx, 0, cancelled); err != nil {
		return err
	}
	return b.checkCancels(ctx, tasks...)
}

// inherit gives the events whose claims have lapsed the steps in those claims' journals.
// A takeover has mostly done so, but none happens for a ticket that was lost.
func (b *batch) inherit(ctx context.Context, tasks []*task) error {
	journals := map[string]map[string][]step{}
	for _, t := range tasks {
		if t.Ticket == "" {
			continue
		}
		if journals[t.Ticket] == nil {
			steps, _, err := b.readJournal(ctx, t.Ticket)
			if err != nil {
				return err
			}
			journals[t.Ticket] = steps
		}
		t.adopt(journals[t.Ticket][t.key])
		t.Crashed = true
	}
	return nil
}

// take claims the events of tasks. It fails only when ctx ends.
func (b *batch) take(ctx context.Context, tasks []*task) error {
	var paged, own []*event
	for _, t := range tasks {
		if t.page != "" && t.Ticket == "" {
			paged = append(paged, &t.event)
		} else {
			own = append(own, &t.event)
		}
		if t.Place != nil {
			t.entry = b.entryKey(&t.event)
		}
		t.Ticket, t.Due = b.Ticket.ID, 0
		t.Untidy = t.Untidy || t.begun() && (t.asked(queue.Recover) || t.asked(queue.Replay))
	}
	if len(tasks) > 0 && b.opened() != nil {
		return ctx.Err()
	}
	if err := b.claimInPages(ctx, paged, b.Ticket.ID); err != nil {
		return err
	}
	if err := b.save(ctx, own...); err != nil {
		return err
	}
	for _, t := range tasks {
		t.claimed = t.seq != 0
		if !t.claimed {
			t.postpone(soon)
		}
	}
	return nil
}
