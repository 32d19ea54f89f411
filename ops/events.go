package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
)

// EventStates are those of an inbox's events. An event is awaiting a signal, and waiting for a retry.
// The last three are ends.
var EventStates = []State{"queued", "running", "sleeping", "awaiting", Waiting, "done", "cancelled", Dead}

// An Event is one of an inbox's, without its data.
type Event struct {
	// Key is "inbox:id".
	Key   string `json:"key"`
	State State  `json:"state"`
	// Step is where it sleeps, awaits or waits, and Until when it goes on at the latest.
	Step  string    `json:"step,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// Added is not kept once it has ended.
	Added time.Time `json:"added,omitzero"`
}

// Inboxes returns the names of the program's inboxes.
func (a *API) Inboxes() (names []string) {
	for _, t := range a.engine.Types() {
		if t.Events != nil {
			names = append(names, t.Name)
		}
	}
	return names
}

// Events lists an inbox's events of a state, or with "" all that have not ended, the longest unchanged first.
// It ignores q.Cause, and gives only a page's Items and Next. It reads past every event that is still known.
func (a *API) Events(ctx context.Context, inbox string, state State, q Query) (page Page[Event], err error) {
	wanted := []State{state}
	if state == "" {
		wanted = EventStates[:len(EventStates)-3]
	} else if !slices.Contains(EventStates, state) {
		return page, fmt.Errorf("%q is not the state of an event: choose from %v", state, EventStates)
	}
	after, err := strconv.ParseUint(cmp.Or(q.After, "0"), 10, 63)
	if err != nil {
		return page, ErrCursor
	}
	limit, err := q.limit()
	if err != nil {
		return page, err
	}
	events, err := a.eventsOf(ctx, inbox)
	if err != nil {
		return page, err
	}
	page.Items = []Event{}
	err = events.List(ctx, after, func(e core.Event) bool {
		key := Object{inbox, e.ID}.String()
		if !slices.Contains(wanted, State(e.State)) || !strings.Contains(strings.ToLower(key), strings.ToLower(q.Match)) {
			return true
		}
		if len(page.Items) == limit {
			page.Next = strconv.FormatUint(after, 10)
			return false
		}
		page.Items, after = append(page.Items, Event{key, State(e.State), strings.Join(e.At, ", "), e.Until, e.Added}), e.Seq
		return true
	})
	return page, err
}

// Signal sends a signal, whose value is JSON, to the event "inbox:id". Unlike a program's own, it is refused
// for an event that is not known, since that is more likely a mistyped ID.
func (a *API) Signal(ctx context.Context, key, name string, value []byte) error {
	if !json.Valid(value) {
		return errors.New(`a signal's value must be JSON, such as true, 12, "text" with its quotes, or {"amount":12}`)
	}
	return a.onEvent(ctx, key, func(events core.Events, id string) error { return events.Signal(ctx, id, name, value) })
}

// Cancel asks the event "inbox:id" to stop. Its handler can still undo what it has done.
func (a *API) Cancel(ctx context.Context, key string) error {
	return a.onEvent(ctx, key, func(events core.Events, id string) error { return events.Cancel(ctx, id) })
}

// TryNow ends the delay before the next try of the event "inbox:id". It fails for an event in any state but Waiting.
func (a *API) TryNow(ctx context.Context, key string) error {
	return a.onEvent(ctx, key, func(events core.Events, id string) error { return events.TryNow(ctx, id) })
}

func (a *API) onEvent(ctx context.Context, key string, do func(events core.Events, id string) error) error {
	record, err := a.resolve(key)
	if err != nil {
		return err
	}
	events, err := a.eventsOf(ctx, record.Type.Name)
	if err != nil {
		return err
	}
	for _, id := range record.spellings() {
		if err := events.Check(ctx, id); err == nil {
			return do(events, id)
		} else if !errors.Is(err, ratchet.ErrNotFound) {
			return err
		}
	}
	return notFoundf("inbox %s has no event %q: check the ID, and whether the event is still in the backlog", record.Type.Name, record.ID)
}

func (a *API) eventsOf(ctx context.Context, inbox string) (core.Events, error) {
	t, _ := a.typeNamed(inbox)
	switch names := a.Inboxes(); {
	case len(names) == 0:
		return nil, notFoundf("this works on inboxes, and the program declares none")
	case t.Events == nil:
		return nil, notFoundf("%q is not an inbox: choose from %s", inbox, anyOf(names))
	}
	return t.Events, a.attach(ctx)
}
