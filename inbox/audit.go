package inbox

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	firstTidy = time.Minute
	tidyEvery = time.Hour
)

// declareAudit has the inbox start its events again after a stream has lost messages, and now and then
// clear up what no request leads to.
func (w *worker) declareAudit() {
	streams := []*store.Stream{w.stream, w.env.Jobs, w.env.State}
	lost := make(chan struct{}, 1)
	for _, stream := range streams {
		w.engine.OnLoss(stream, func(core.Epoch) {
			select {
			case lost <- struct{}{}:
			default:
			}
		})
	}
	w.engine.Go(func(stop, _ context.Context) {
		// A signal must be gone before its event's ID can be used again.
		every := max(min(tidyEvery, w.retention/2), time.Second)
		for rest := min(firstTidy, every); ; rest = every {
			if w.env.Health.Persist(stop, "audit of "+w.name, func() error { return w.heal(stop, mapped(streams, w.engine.Epoch)) }) != nil {
				return
			}
			select {
			case <-stop.Done():
				return
			case <-lost:
			case <-time.After(rest):
				if err := w.tidy(stop); err != nil && stop.Err() == nil {
					w.env.Log.Warn("could not clear up, and will try again", "inbox", w.name, "error", err.Error())
				}
			}
		}
	})
}

// heal requests every event again, unless that has been done since the streams' last losses.
func (w *worker) heal(ctx context.Context, epochs []core.Epoch) error {
	if !slices.ContainsFunc(epochs, func(e core.Epoch) bool { return e.Loss != "" }) {
		return nil
	}
	healed := store.Write{Key: w.name + ".healed", Data: store.Encode(epochs)}
	stored, err := w.stream.GetFresh(ctx, healed.Key)
	if err != nil || bytes.Equal(stored[0].Data, healed.Data) {
		return err
	}
	if err := w.tidy(ctx); err != nil {
		return err
	}
	pending := 0
	if err := w.scan(ctx, 0, func(events []event) error {
		var requests []queue.Request
		for i := range events {
			if events[i].pending() {
				requests = append(requests, requestFor(&events[i], queue.Recover))
			}
		}
		pending += len(requests)
		return w.later.Enqueue(ctx, 0, requests...)
	}); err != nil {
		return err
	}
	// The commit removes the note of an event that is gone.
	listed, err := w.notes.List(ctx, notes.Waiting)
	if err != nil {
		return err
	}
	listed = slices.DeleteFunc(listed, func(l notes.Listed) bool { return l.Kind != w.name })
	if err := w.later.Enqueue(ctx, 0, mapped(listed, func(l notes.Listed) queue.Request {
		return queue.Request{Key: store.Token(l.ID), Reason: queue.Recover}
	})...); err != nil {
		return err
	}
	w.env.Log.Info("requested an inbox's events again after a loss", "inbox", w.name, "pending", pending)
	_, err = w.stream.Put(ctx, healed)
	return err
}

// tidy is safe at any time, and on several instances at once.
func (w *worker) tidy(ctx context.Context) error {
	for _, part := range []func(context.Context) error{w.tidyPages, w.tidyJournals, w.tidyTurns, w.tidyMail} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

// tidyPages launches the pages that have an event with no marker, or with a claim that has lapsed.
func (w *worker) tidyPages(ctx context.Context) error {
	listing, err := w.stream.List(ctx, w.pageKey("*"))
	if err != nil {
		return err
	}
	return w.eachPage(ctx, mapped(listing.Keys, lastToken), func(pages []*page) error {
		for _, p := range pages {
			held, err := w.env.Tickets.Held(ctx, mapped(p.entries, func(e entry) queue.Claim { return queue.Claim{Key: e.Key, Ticket: e.Record.Ticket} }))
			for i := 0; err == nil && i < len(held); i++ {
				if e := &p.entries[i]; e.Expires < listing.Now.Unix() || e.Record.Ticket != "" && !held[i] {
					err = w.launch(ctx, p, queue.Recover)
					break
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// relaunch goes on with a page whose creator may have died before its job.
func (w *worker) relaunch(ctx context.Context, id string) error {
	return w.eachPage(ctx, []string{id}, func(pages []*page) error { return w.launch(ctx, pages[0], queue.Look) })
}

// tidyJournals moves the steps of lost tickets to their events.
func (w *worker) tidyJournals(ctx context.Context) error {
	listing, err := w.stream.List(ctx, w.journalKey(">"))
	if err != nil || len(listing.Keys) == 0 {
		return err
	}
	// A ticket is stored before its journal, and is never opened again.
	open, err := w.env.Tickets.List(ctx)
	if err != nil {
		return err
	}
	for _, key := range listing.Keys {
		ticket := strings.TrimPrefix(key, w.journalKey(""))
		if slices.ContainsFunc(open, func(key string) bool { return strings.HasSuffix(key, "."+ticket) }) {
			continue
		}
		steps, seq, err := w.readJournal(ctx, ticket)
		if err == nil {
			err = w.abandon(ctx, ticket, slices.Collect(maps.Keys(steps)))
		}
		if err == nil && seq != 0 {
			_, err = w.stream.Delete(ctx, seq)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tidyTurns moves on the lines whose last event was forgotten before it had passed its turn on.
func (w *worker) tidyTurns(ctx context.Context) error {
	return w.stream.Scan(ctx, w.turnKey("*"), 0, func(turns []store.Entry) error {
		standing, err := w.whoStands(ctx, mapped(turns, func(turn store.Entry) string { return string(turn.Data) }), nil)
		if err != nil {
			return err
		}
		turns = slices.DeleteFunc(turns, func(turn store.Entry) bool { return standing[string(turn.Data)].entry != "" })
		return w.moveOn(ctx, mapped(turns, func(turn store.Entry) string { return lastToken(turn.Key) }))
	})
}

// tidyMail deletes the signals and cancels that no event will take.
func (w *worker) tidyMail(ctx context.Context) error {
	for _, filter := range []string{w.name + ".signal.>", w.cancelKey("*")} {
		if err := w.stream.Scan(ctx, filter, 0, func(mail []store.Entry) error {
			for part := range slices.Chunk(mail, unsizedRead) {
				if err := w.dropStaleMail(ctx, part); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) dropStaleMail(ctx context.Context, mail []store.Entry) error {
	owner := func(m store.Entry) string { return strings.Split(m.Key, ".")[2] }
	keys := slices.Compact(slices.Sorted(slices.Values(mapped(mail, owner))))
	events, err := w.read(ctx, keys...)
	if err != nil {
		return err
	}
	var stale []uint64
	for _, m := range mail {
		i, _ := slices.BinarySearch(keys, owner(m))
		if e := &events[i]; e.End == Done || e.End == Cancelled || !e.pending() && time.Since(m.Time) > w.retention {
			stale = append(stale, m.Seq)
		}
	}
	_, err = w.stream.Delete(ctx, stale...)
	return err
}
