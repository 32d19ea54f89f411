package console

import (
	"net/http"

	"github.com/ratchet/ratchet/ops"
)

type overview struct {
	ops.Status
	Now     sample
	Charts  []chart
	Buttons []Action
}

func (c *Console) overview(_ *http.Request, s snapshot) (view, error) {
	page := overview{Status: s.Status, Now: s.samples[len(s.samples)-1], Buttons: c.actions, Charts: []chart{
		plot("Changes taken in", "busy", s.samples, func(s sample) float64 { return s.In }, rate),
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
	case "dead", "waiting":
		return "/" + command[0]
	}
	return "/#activities"
}
