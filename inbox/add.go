package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	// maxID keeps an ID's token short enough to be turned back into the ID.
	maxID = 160
	// unreadablePrefix starts the queue key of a message that has no ID. No token has this character.
	unreadablePrefix = "!"
)

// arrival is an event that is not stored yet, or a message that is no event.
type arrival struct {
	event
	unreadable *notes.Note
}

func checkID(id string) error {
	if id == "" || len(id) > maxID {
		return retry.Permanent(fmt.Errorf("the event needs an ID of 1 to %d bytes", maxID))
	}
	return nil
}

func (w *worker) admit(id string, rec record) (*arrival, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	if limit := w.maxPayload() / 4 * 3; len(rec.data) > limit {
		return nil, retry.Permanent(fmt.Errorf("the event is over the limit of %d bytes", limit))
	}
	// Events of one version keep the order of their arrival, also within a microsecond.
	for last := w.lastAdded.Load(); ; last = w.lastAdded.Load() {
		if rec.Added = max(time.Now().UnixMicro(), last+1); w.lastAdded.CompareAndSwap(last, rec.Added) {
			// The ID may be part of a larger string, which the key would keep in memory.
			return &arrival{event: event{key: strings.Clone(store.Token(id)), record: rec}}, nil
		}
	}
}

// receive reads a broker's message. One that is no event is named after its bytes, so a redelivery adds nothing.
func (w *worker) receive(subject string, header map[string][]string, message []byte) *arrival {
	a, err := w.typed.parse(message)
	if err == nil {
		a.Trace = telemetry.Header(telemetry.Continue(context.Background(), header))
		return a
	}
	sum := sha256.Sum256(message)
	key := unreadablePrefix + hex.EncodeToString(sum[:12])
	note := w.note(notes.Dead, key, err.Error(), "")
	note.Subject, note.Body = subject, message
	return &arrival{event: event{key: key}, unreadable: &note}
}

// add stores arrivals together with those of concurrent callers.
func (w *worker) add(ctx context.Context, arrivals []*arrival) error {
	if err := w.open(ctx); err != nil {
		return err
	}
	trace := telemetry.Header(ctx)
	for _, a := range arrivals {
		a.Trace = trace
	}
	return w.adds.commit(ctx, arrivals...)
}

// accept makes arrivals durable. It is safe to repeat.
func (w *worker) accept(ctx context.Context, arrivals []*arrival) error {
	var events []*event
	var letters []notes.Note
	for _, a := range arrivals {
		if a.unreadable == nil {
			events = append(events, &a.event)
		} else {
			letters = append(letters, *a.unreadable)
		}
	}
	if err := w.notes.Put(ctx, letters...); err != nil {
		return err
	}
	for _, letter := range letters {
		w.reportDead(ctx, letter)
	}
	// Of two with one ID the first counts, wherever each would go.
	seen := make(map[string]bool, len(events))
	var small, others []*event
	for _, e := range events {
		switch {
		case seen[e.key]:
			w.counts.Count(telemetry.Skipped, 1)
		case w.fitsPage(e):
			small = append(small, e)
		default:
			others = append(others, e)
		}
		seen[e.key] = true
	}
	for _, part := range splitBy(small, w.later.MaxBatch, w.pageLimit(), pagedSize) {
		if len(part) < pageFrom {
			others = append(others, part...)
		} else if err := w.createPage(ctx, part); err != nil {
			return err
		}
	}
	// A ticket must hold the keys, and recovering it must not read much more than a batch does.
	for _, part := range splitBy(others, min(1000, w.maxPayload()/(4*maxID)), readBytes, func(e *event) int { return len(e.data) }) {
		if err := w.create(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// create stores events in their own records, and the job that leads to them. The ticket covers a crash between the two.
func (w *worker) create(ctx context.Context, events []*event) error {
	keys := mapped(events, keyOf)
	ticket := w.queue.NewTicket(keys)
	defer ticket.Forget()
	if err := ticket.Open(ctx); err != nil {
		return err
	}
	seqs, err := w.stream.Put(ctx, mapped(events, w.write)...)
	if err != nil {
		return err
	}
	var created, placed []*event
	var requests []queue.Request
	for i, e := range events {
		stored := *e // e itself is written again if a later part fails
		stored.seq = seqs[i]
		if stored.seq != 0 {
			created = append(created, &stored)
		}
		// A duplicate gets a request too: it may be the retry of an Add that failed before its job.
		if stored.seq != 0 && e.Place != nil {
			placed = append(placed, e)
		} else {
			requests = append(requests, requestFor(e, queue.Look))
		}
	}
	w.recent.keep(created)
	w.counts.Count(telemetry.Skipped, len(events)-len(created))
	starts, err := w.join(ctx, placed)
	if err != nil {
		return err
	}
	if err := w.queue.Enqueue(ctx, 0, append(requests, starts...)...); err != nil {
		return err
	}
	return ticket.Close(ctx, keys)
}
