package console

import (
	"net/http"
	"slices"

	"github.com/ratchet/ratchet/ops"
)

type overview struct {
	ops.Status
	Now     sample
	Charts  []chart
	Buttons []Action

	samples []sample
}

// A role is a heading over destinations.
type role struct {
	Title string
	Nodes []ops.Destination
}

// Roles returns those that the program has.
func (o overview) Roles() []role {
	roles := []role{{"Sinks", o.Destinations("sink")}, {"Stores of views", o.Destinations("store")}, {"Lookups", o.Destinations("lookup")}}
	return slices.DeleteFunc(roles, func(r role) bool { return len(r.Nodes) == 0 })
}

// Idle returns the activities that have nothing to tell.
func (o overview) Idle() []ops.Activity {
	return slices.DeleteFunc(slices.Clone(o.Activities), func(a ops.Activity) bool { return !a.Idle() })
}

// Outlook says when a sink that is owed records will have caught up.
func (o overview) Outlook(d ops.Destination) string {
	switch {
	case len(o.Instances) == 0:
		return "It catches up once an instance runs."
	case d.Down, d.Failing:
		return "It catches up once it works again."
	}
	return outlook(o.samples, d.Name)
}

func (c *Console) overview(_ *http.Request, s snapshot) (view, error) {
	page := overview{Status: s.Status, Now: s.samples[len(s.samples)-1], Buttons: c.actions, samples: s.samples, Charts: []chart{
		plot("Changes completed", "busy", s.samples, func(s sample) float64 { return s.In }, rate),
		plot("Not yet delivered", "attention", s.samples, func(s sample) float64 { return s.Backlog }, whole),
	}}
	return view{Template: "overview", Title: "Overview", Data: page}, nil
}

// pageOf returns the page that shows what a command does, if there is one.
func pageOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	switch command[0] {
	case "dead", "waiting", "vanished":
		return "/" + command[0]
	}
	return "/#activities"
}
