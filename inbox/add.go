package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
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

var errStopped = errors.New("the engine has stopped")

// arrival is an event that is not stored yet, or a message that is no event.
type arrival struct {
	event
	unreadable *notes.Note
}

func (w *worker) admit(id string, rec record) (*arrival, error) {
	if id == "" || len(id) > maxID {
		return nil, retry.Permanent(fmt.Errorf("the event needs an ID of 1 to %d bytes", maxID))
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
	select {
	case <-w.running:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the engine to run: %w", ctx.Err())
	}
	trace := telemetry.Header(ctx)
	for _, a := range arrivals {
		a.Trace = trace
	}
	return w.adds.commit(ctx, arrivals...)
}

func (w *worker) flushAdds(arrivals []*arrival) error {
	if w.work.Err() != nil {
		return errStopped
	}
	return w.accept(w.work, arrivals)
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
	// A ticket must hold the keys, and recovering it must not read much more than a batch does.
	for _, part := range splitBy(events, min(1000, w.maxPayload()/(4*maxID)), readBytes, func(e *event) int { return len(e.data) }) {
		if err := w.create(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// create stores events and the job that leads to them. The ticket covers a crash between the two.
func (w *worker) create(ctx context.Context, events []*event) error {
	keys, writes, asks := make([]string, len(events)), make([]store.Write, len(events)), make([]queue.Request, len(events))
	for i, e := range events {
		// A duplicate gets an ask too: it may be the retry of an Add that failed before its job.
		keys[i], writes[i], asks[i] = e.key, w.write(e), askFor(e, queue.Look)
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	ticket := w.queue.NewTicket(keys)
	defer ticket.Forget()
	if err := ticket.Open(ctx); err != nil {
		return err
	}
	seqs, err := w.stream.Put(ctx, writes...)
	if err != nil {
		return err
	}
	var created []*event
	for i, e := range events {
		if seqs[i] != 0 {
			stored := *e // e itself is written again if a later part fails
			stored.seq = seqs[i]
			created = append(created, &stored)
		}
	}
	w.recent.keep(created)
	w.counts.Count(telemetry.Skipped, len(events)-len(created))
	if err := w.queueUp(ctx, created); err != nil {
		return err
	}
	if err := w.queue.Enqueue(ctx, 0, asks...); err != nil {
		return err
	}
	return ticket.Close(ctx, keys)
}

// askFor carries the event's size, so that a worker knows how many it can read at once.
func askFor(e *event, why queue.Reason) queue.Request {
	size := len(e.data)
	for _, s := range e.Steps {
		size += len(s.Result)
	}
	return queue.Request{Key: e.key, Reason: why, Token: uint64(size >> 10)} //nolint:gosec // a length
}

func askedSize(item *queue.Item) int {
	size := uint64(0)
	for _, ask := range item.Requests {
		size = max(size, ask.Token)
	}
	return int(min((size+1)<<10, readBytes))
}
