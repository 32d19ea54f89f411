package inbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// explain describes the event with this ID, or else the first one in the line of this key. It only reads.
func (w *worker) explain(ctx context.Context, id string) (core.Explanation, error) {
	events, err := w.read(ctx, store.Token(id))
	if err == nil && events[0].seq == 0 && id != "" {
		var line store.Listing
		if line, err = w.stream.List(ctx, w.linePrefix(newPlace(id, 0).Key)+">"); len(line.Keys) > 0 {
			events, err = w.read(ctx, lastToken(line.Keys[0]))
		}
	}
	if err != nil {
		return core.Explanation{}, err
	}
	e := &events[0]
	if !e.pending() {
		return core.Explanation{State: string(e.End)}, nil
	}
	status, err := w.status(ctx, e)
	if err != nil {
		return core.Explanation{}, err
	}

	x := core.Explanation{State: string(status.State)}
	fact := func(name string, values ...string) {
		if value := strings.Join(values, ", "); value != "" && value != "0" {
			x.Facts = append(x.Facts, core.Fact{Name: name, Value: value})
		}
	}
	fact("event", store.Text(e.key))
	fact("added", time.UnixMicro(e.Added).UTC().Format(time.RFC3339))
	if status.State == Sleeping {
		fact("sleeps in", status.At...)
	} else {
		fact("stands at", status.At...)
	}
	fact("steps stored", status.Steps...)
	fact("errors caught", status.Caught...)
	fact("failures", strconv.Itoa(e.Failures))
	if e.has(cancelMark) {
		fact("cancelled", "yes")
	}
	switch {
	case e.Ticket != "":
		instance, _, _ := strings.Cut(e.Ticket, ".")
		fact("instance", instance)
	case e.Due != 0:
		fact("until", status.Until.UTC().Format(time.RFC3339))
	case e.Place != nil:
		turn, err := w.stream.GetFresh(ctx, w.turnKey(e.Place.Key))
		if err != nil {
			return core.Explanation{}, err
		}
		if ahead := lastToken(string(turn[0].Data)); ahead != e.key {
			fact("behind event", store.Text(ahead))
		}
	}
	return x, nil
}

var errListed = errors.New("enough are listed")

// List implements [core.Events].
func (w *worker) List(ctx context.Context, after uint64, visit func(core.Event) (more bool)) error {
	err := w.scan(ctx, after+1, func(events []event) error {
		for i := range events {
			e := &events[i]
			status := e.status()
			listed := core.Event{ID: store.Text(e.key), Seq: e.seq, State: string(status.State), At: status.At, Until: status.Until}
			if e.Added != 0 {
				listed.Added = time.UnixMicro(e.Added)
			}
			if !visit(listed) {
				return errListed
			}
		}
		return nil
	})
	if errors.Is(err, errListed) {
		return nil
	}
	return w.failed(err)
}

// Check implements [core.Events].
func (w *worker) Check(ctx context.Context, id string) error {
	_, err := w.findKnown(ctx, id)
	return w.failed(err)
}

// TryNow implements [core.Events].
func (w *worker) TryNow(ctx context.Context, id string) (err error) {
	defer func() { err = w.failed(err) }()
	e, err := w.findKnown(ctx, id)
	if err != nil {
		return err
	}
	state := e.state()
	if state == Waiting {
		return w.later.Enqueue(ctx, 0, requestFor(&e, queue.Replay))
	}
	cure := map[State]string{
		Dead:     ": replay its dead letter",
		Sleeping: ": only its time or a cancel ends a sleep",
		Awaiting: ": send its signal, or cancel it",
	}
	return fmt.Errorf("event %q is %s, and not waiting for a retry%s", id, state, cure[state])
}
