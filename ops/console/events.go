package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/ops"
)

// eventListing is one page of an inbox's events.
type eventListing struct {
	Inbox, Match string
	State        ops.State
	Inboxes      []string
	States       []ops.State
	Events       []ops.Event
	Pager        pager
}

func (c *Console) events(r *http.Request, _ snapshot) (view, error) {
	page := eventListing{Match: r.FormValue("match"), State: ops.State(r.FormValue("state")), Inboxes: c.api.Inboxes(), States: ops.EventStates}
	if len(page.Inboxes) == 0 || page.State != "" && !slices.Contains(page.States, page.State) {
		return view{}, errNoPage
	}
	page.Inbox = cmp.Or(r.FormValue("inbox"), page.Inboxes[0])
	var err error
	page.Events, page.Pager, err = list(r, func(ctx context.Context, q ops.Query) (ops.Page[ops.Event], error) {
		return c.api.Events(ctx, page.Inbox, page.State, q)
	})
	return view{Template: "events", Title: "Events", Data: page}, err
}

// steerable reports whether e is of an inbox's event that has not ended.
func (c *Console) steerable(e ops.Explanation) bool {
	inbox, _, _ := strings.Cut(e.Key, ":")
	return slices.Contains(c.api.Inboxes(), inbox) && slices.Contains([]ops.State{"queued", "running", "sleeping", "awaiting", ops.Waiting}, e.State)
}

func (c *Console) steer(r *http.Request) (notice, error) {
	ctx, key := r.Context(), r.FormValue("key")
	switch r.PathValue("action") {
	case "signal":
		value := cmp.Or(strings.TrimSpace(r.FormValue("value")), "null")
		return said("The event has the signal. If it had one of that name, the first counts.", c.api.Signal(ctx, key, strings.TrimSpace(r.FormValue("name")), []byte(value)))
	case "cancel":
		return said("The event is asked to stop.", c.api.Cancel(ctx, key))
	case "try":
		return said("Its next try is queued.", c.api.TryNow(ctx, key))
	}
	return notice{}, errors.New("there is no such button")
}
