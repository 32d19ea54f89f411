package inbox

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/store"
)

// explain describes the event with this ID, or else the first one in the queue of this key. It only reads.
func (w *worker) explain(ctx context.Context, id string) (core.Explanation, error) {
	events, err := w.read(ctx, store.Token(id))
	if err == nil && events[0].seq == 0 && id != "" {
		var queue store.Listing
		if queue, err = w.stream.List(ctx, w.queueKey(newPlace(id, 0).Key)+">"); len(queue.Keys) > 0 {
			events, err = w.read(ctx, eventOf(queue.Keys[0]))
		}
	}
	if err != nil {
		return core.Explanation{}, err
	}
	e := &events[0]
	if !e.pending() {
		return core.Explanation{State: e.End}, nil
	}

	x := core.Explanation{State: "queued"}
	fact := func(name, value string) {
		if value != "" && value != "0" {
			x.Facts = append(x.Facts, core.Fact{Name: name, Value: value})
		}
	}
	fact("event", store.Text(e.key))
	fact("added", time.UnixMicro(e.Added).UTC().Format(time.RFC3339))
	var names []string
	for _, s := range e.Steps {
		// A sleep is stored when it begins, with its end as the result.
		if e.Due != 0 && string(s.Result) == strconv.FormatInt(e.Due, 10) {
			fact("sleeps in", s.Name)
		} else {
			names = append(names, s.Name)
		}
	}
	fact("steps stored", strings.Join(names, ", "))
	fact("failures", strconv.Itoa(e.Failures))
	switch {
	case e.Ticket != "":
		instance, _, _ := strings.Cut(e.Ticket, ".")
		x.State = "running"
		fact("instance", instance)
	case e.Due != 0:
		if x.State = "sleeping"; e.Problem != "" {
			x.State = "waiting"
		}
		fact("until", time.UnixMilli(e.Due).UTC().Format(time.RFC3339))
	case e.Place != nil:
		turn, err := w.stream.GetFresh(ctx, w.turnKey(e.Place.Key))
		if err != nil {
			return core.Explanation{}, err
		}
		if ahead := eventOf(string(turn[0].Data)); ahead != e.key {
			fact("behind event", store.Text(ahead))
		}
	}
	return x, nil
}
