package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// noticeParameter names a form's answer across the redirect that follows it. The words stay here, so that no link can choose them.
const noticeParameter = "notice"

// A notice is a form's answer. That of a replay follows its outcome.
type notice struct {
	Text   string
	Level  ops.Level
	Time   time.Time
	replay *ops.Replay
}

func said(answer string, err error) (notice, error) {
	return notice{Text: answer, Level: ops.Busy}, err
}

// form runs do, and returns to the page that the form was on with do's answer.
func (c *Console) form(do func(*http.Request) (notice, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := do(r)
		if err != nil {
			answer = notice{Text: "That was not done: " + err.Error(), Level: ops.Trouble}
		}
		answer.Time = time.Now()
		id := rand.Text()
		c.notices.Add(id, answer)
		back := &url.URL{Path: "/"}
		if from, err := url.Parse(r.Referer()); err == nil && c.pages()[from.Path] != nil {
			back.Path, back.RawQuery = from.Path, from.RawQuery
		}
		http.Redirect(w, r, with(back, noticeParameter, id), http.StatusSeeOther)
	}
}

// notice returns the answer that r names, as it stands now, or nil.
func (c *Console) notice(r *http.Request) *notice {
	answer, ok := c.notices.Get(r.FormValue(noticeParameter))
	if !ok {
		return nil
	}
	if answer.replay == nil {
		return &answer
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	outcome, _ := answer.replay.Outcome(ctx) // what is known so far; the next refresh goes on from there
	answer.Text = outcome.String()
	switch {
	case outcome.Failed+outcome.Waiting > 0, outcome.Stopped, len(outcome.Down) > 0:
		answer.Level = ops.Attention
	case outcome.Untried() == 0:
		answer.Level = ops.Well
	}
	return &answer
}

func (c *Console) replay(r *http.Request) (notice, error) {
	selection := ops.Selection{Cause: r.FormValue("cause"), Match: r.FormValue("match"), All: r.FormValue("all") == "true", Keys: r.Form["key"]}
	if asOf, err := strconv.ParseInt(r.FormValue("as-of"), 10, 64); err == nil {
		selection.Before = time.UnixMilli(asOf + 1)
	}
	replay, err := c.api.StartReplay(r.Context(), selection, nil)
	if err != nil && replay.Queued() > 0 {
		err = fmt.Errorf("%w (%s were queued before that)", err, text.Count(replay.Queued()))
	}
	return notice{Level: ops.Busy, replay: replay}, err
}

// press runs one of the caller's own buttons, unless it is a toggle that has turned since the page was made.
func (c *Console) press(r *http.Request) (notice, error) {
	i, err := strconv.Atoi(r.PathValue("index"))
	if err != nil || i < 0 || i >= len(c.actions) {
		return notice{}, errors.New("there is no such button")
	}
	c.pressing.Lock()
	defer c.pressing.Unlock()
	if pressed := r.FormValue("label"); pressed != "" && pressed != c.actions[i].Label() {
		return said("Nothing was changed: that had been done already.", nil)
	}
	return said(c.actions[i].Do(r.Context()))
}

func (c *Console) act(r *http.Request) (notice, error) {
	return said(c.api.Act(r.Context(), r.FormValue("kind"), r.FormValue("name"), r.FormValue("action"),
		func(string) bool { return slices.Contains(r.PostForm["confirm"], "true") }))
}
