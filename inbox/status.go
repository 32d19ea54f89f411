package inbox

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// State is where an event stands.
type State string

// The states. Only Waiting and Dead are faults.
const (
	Queued    State = "queued"    // for an instance, or behind an ordering key
	Running   State = "running"   // an instance has taken it
	Sleeping  State = "sleeping"  // in Sleep
	Awaiting  State = "awaiting"  // a signal, in Wait
	Waiting   State = "waiting"   // for its next try, after an error
	Done      State = "done"      // its handler returned nil
	Cancelled State = "cancelled" // a cancel reached it
	Dead      State = "dead"      // it is a dead letter
)

func (s State) ended() bool { return s == Done || s == Cancelled || s == Dead }

// Status is what is stored of an event.
type Status struct {
	State State
	// Steps names the steps that have finished, and Caught those whose errors were caught.
	// Neither is kept once the event is done or cancelled.
	Steps, Caught []string
	// At names the steps at which a Sleeping, Awaiting or Waiting event stands, and Until is when it goes on at the latest.
	At    []string
	Until time.Time
	// Reason says why it is Waiting or Dead.
	Reason string
	// Result is the JSON of what the handler gave [Run.SetResult], once the event is done or cancelled.
	Result json.RawMessage
}

// awaitPace is how often Await reads.
var awaitPace = retry.Policy{First: 5 * time.Millisecond, Max: 250 * time.Millisecond}

// Get returns an event's status. For an ID that is not known, or no longer, the error is ratchet.ErrNotFound.
func (in *Inbox[T]) Get(ctx context.Context, id string) (Status, error) {
	w := in.worker
	if err := w.open(ctx); err != nil {
		return Status{}, w.failed(err)
	}
	e, err := w.findKnown(ctx, id)
	if err != nil {
		return Status{}, w.failed(err)
	}
	status, err := w.status(ctx, &e)
	return status, w.failed(err)
}

// Await returns an event's status once it is [Done], [Cancelled] or [Dead]. It also waits for an event
// that has not come yet, and through an outage of NATS, so give ctx a deadline.
func (in *Inbox[T]) Await(ctx context.Context, id string) (Status, error) {
	for reads := 1; ; reads++ {
		status, err := in.Get(ctx, id)
		if status.State.ended() && err == nil || retry.IsPermanent(err) {
			return status, err
		}
		if !retry.Sleep(ctx, awaitPace.Delay(reads)) {
			if err != nil {
				return status, fmt.Errorf("%w (%w)", ctx.Err(), err)
			}
			return status, ctx.Err()
		}
	}
}

func (w *worker) find(ctx context.Context, id string) (event, error) {
	if err := checkID(id); err != nil {
		return event{}, err
	}
	events, err := w.read(ctx, store.Token(id))
	if err != nil {
		return event{}, err
	}
	return events[0], nil
}

func (w *worker) findKnown(ctx context.Context, id string) (event, error) {
	e, err := w.find(ctx, id)
	if err == nil && e.seq == 0 {
		err = fmt.Errorf("event %q: %w", id, ratchet.ErrNotFound)
	}
	return e, err
}

// status adds to an event's record what is in its journal or its dead letter.
func (w *worker) status(ctx context.Context, e *event) (Status, error) {
	if e.Ticket != "" {
		steps, _, err := w.readJournal(ctx, e.Ticket)
		if err != nil {
			return Status{}, err
		}
		e.adopt(steps[e.key])
	}
	if e.End != Dead {
		return e.status(), nil
	}
	ref := w.ref(notes.Dead, e.key)
	letters, err := w.notes.Find(ctx, ref)
	if err != nil || len(letters) == 0 {
		return e.status(), err
	}
	body, _, err := w.notes.Body(ctx, ref)
	kept, _ := decodeRecord(body) // it may have been discarded just now
	return kept.deadStatus(letters[0].Reason), err
}

func (r *record) deadStatus(reason string) Status {
	status := r.status()
	return Status{State: Dead, Steps: status.Steps, Caught: status.Caught, Reason: reason}
}

func (r *record) state() State {
	switch {
	case r.End != "":
		return r.End
	case r.Ticket != "":
		return Running
	case r.Due == 0:
		return Queued
	case r.Problem != "":
		return Waiting
	}
	return r.pause()
}

func (r *record) status() Status {
	s := Status{State: r.state()}
	if r.End != "" && len(r.data) > 0 {
		s.Result = r.data
	}
	var sleeps []string
	for _, stored := range r.Steps {
		switch name := stored.owner(); {
		case strings.HasPrefix(stored.Name, failureMark):
			s.Caught = append(s.Caught, name)
		case r.sleepsIn(stored):
			sleeps = append(sleeps, name)
		case strings.HasPrefix(stored.Name, signalMark), !strings.HasPrefix(name, mark) && !r.has(failureMark+name):
			s.Steps = append(s.Steps, name)
		}
	}
	if r.Due != 0 {
		s.At = slices.Concat(r.Begun, sleeps, mapped(r.Awaits, func(signal string) string { return waitPrefix + signal }))
		s.Until, s.Reason = time.UnixMilli(r.Due), r.Problem
	}
	return s
}

// sleepsIn also knows the records of the first release, which have only the sleep's end as its result.
func (r *record) sleepsIn(s step) bool {
	return r.Due != 0 && !strings.HasPrefix(s.Name, mark) &&
		(slices.Contains(r.Sleeps, s.Name) || string(s.Result) == strconv.FormatInt(r.Due, 10))
}
