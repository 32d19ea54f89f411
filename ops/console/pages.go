package console

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type overview struct {
	ops.Status
	Verdict, Tone string
	Now           sample
	Charts        []chart
	Actions       []Action
}

func (c *Console) overview(r *http.Request) (any, error) {
	status, err := c.api.Status(r.Context())
	if err != nil {
		return nil, err
	}
	samples := c.history.add(status)
	page := overview{Status: status, Now: samples[len(samples)-1], Actions: c.actions, Charts: []chart{
		plot("Events handled", "busy", samples, func(s sample) float64 { return s.In }, rate),
		plot("Backlog and retries", "warn", samples, func(s sample) float64 { return s.Backlog }, whole),
	}}
	page.Verdict, page.Tone = verdict(status)
	return page, nil
}

func verdict(status ops.Status) (words, tone string) {
	_, age := status.Backlog()
	switch {
	case len(status.Instances) == 0:
		return "stopped", "bad"
	case slices.ContainsFunc(status.Neighbours, func(n ops.Neighbour) bool { return n.Down }):
		return "paused: a neighbour is down", "bad"
	case slices.ContainsFunc(status.Instances, func(i ops.Instance) bool { return i.Problem != "" }):
		return "an instance is not ready", "bad"
	case slices.ContainsFunc(status.Sources, func(s ops.Source) bool { return s.Problem != "" }):
		return "backlog unknown", "warn"
	case age > 5*time.Second:
		return "catching up", "warn"
	default:
		return "in step", "good"
	}
}

// listing is one page of groups or of notes.
type listing struct {
	ops.Query
	Groups []ops.Cause
	Notes  []ops.Note
	Next   string
}

func query(r *http.Request) ops.Query {
	return ops.Query{Cause: r.FormValue("cause"), After: r.FormValue("after")}
}

func (c *Console) waiting(r *http.Request) (any, error) {
	q := query(r)
	if q.Cause == "" {
		page, err := c.api.Waiting(r.Context(), q)
		return listing{Query: q, Groups: page.Items, Next: page.Next}, err
	}
	page, err := c.api.WaitingRecords(r.Context(), q)
	return listing{Query: q, Notes: page.Items, Next: page.Next}, err
}

func (c *Console) dead(r *http.Request) (any, error) {
	q := query(r)
	page, err := c.api.DeadLetters(r.Context(), q)
	return listing{Query: q, Notes: page.Items, Next: page.Next}, err
}

func (c *Console) letter(r *http.Request) (any, error) {
	return c.api.DeadLetter(r.Context(), r.FormValue("key"))
}

func (c *Console) explain(r *http.Request) (any, error) {
	return c.api.Explain(r.Context(), r.FormValue("key"))
}

func (c *Console) replay(r *http.Request) (string, error) {
	selection := ops.Selection{Cause: r.PostFormValue("cause"), All: r.PostFormValue("all") == "true", Keys: r.PostForm["key"]}
	n, err := c.api.Replay(r.Context(), selection, nil)
	return "Queued " + text.Plural(n, "record") + " for the service. What fails again stays listed.", err
}

func (c *Console) act(r *http.Request) (string, error) {
	i, err := strconv.Atoi(r.PathValue("index"))
	if err != nil || i < 0 || i >= len(c.actions) {
		return "", errors.New("there is no such button")
	}
	return c.actions[i].Do(r.Context())
}
