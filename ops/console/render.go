package console

import (
	"bytes"
	"errors"
	"html/template"
	"net/http"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// A view is a page's template, and what that shows.
type view struct {
	Template, Title string
	Data            any
}

// A loader makes a page's view.
type loader func(*http.Request, snapshot) (view, error)

// frame is what the layout shows around a view.
type frame struct {
	view
	Name, Path, Search string
	// Status is nil if it cannot be read.
	Status     *ops.Status
	Notice     *notice
	HasInboxes bool
	// Here is this page without the notice.
	Here string
}

var stateLevels = map[ops.State]ops.Level{
	ops.Live: ops.Well, ops.InFlight: ops.Busy, ops.Waiting: ops.Attention, ops.Behind: ops.Attention, ops.Vanished: ops.Attention,
	ops.Dead: ops.Trouble,
	"done":   ops.Well, "queued": ops.Busy, "running": ops.Busy,
}

func (c *Console) parseTemplates() map[string]*template.Template {
	funcs := template.FuncMap{
		"line": text.Line, "body": text.Body, "count": text.Count, "plural": text.Plural, "time": text.Time, "rate": rate,
		"command": text.Command, "capital": text.Capital, "pageOf": pageOf, "needs": c.api.Needs,
		"since": func(t time.Time) string { return text.Age(time.Since(t)) },
		"until": func(t time.Time) string { return text.Age(time.Until(t)) },
		"clock": func(t time.Time) string { return t.UTC().Format("15:04:05 UTC") },
		"level": func(state ops.State) ops.Level { return stateLevels[state] },
	}
	parsed := map[string]*template.Template{}
	for _, name := range []string{"overview", "list", "letter", "explain", "matches", "vanished", "events", "problem"} {
		parsed[name] = template.Must(template.New("layout.html").Funcs(funcs).ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	}
	return parsed
}

func (c *Console) page(load loader) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f, code := frame{Name: c.api.Name(), Path: r.URL.Path, Search: r.FormValue("key"), Here: with(r.URL, noticeParameter, "")}, http.StatusOK
		s, err := c.watcher.snapshot(r.Context(), c.api)
		if err == nil {
			f.Status = &s.Status
			f.view, err = load(r, s)
		}
		if err != nil {
			f.view, code = problemView(r, err)
		}
		f.Notice, f.HasInboxes = c.notice(r), len(c.api.Inboxes()) > 0
		var page bytes.Buffer
		if err := c.templates[f.Template].Execute(&page, f); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(code)
		_, _ = page.WriteTo(w)
	}
}

var errNoPage = errors.New("the console has no page at this address")

func noPage(*http.Request, snapshot) (view, error) { return view{}, errNoPage }

// A problem says why a page cannot be shown, and where to go instead.
type problem struct {
	Title, Text    string
	Level          ops.Level
	Link, LinkText string
}

func problemView(r *http.Request, err error) (view, int) {
	p, code := problem{Title: "Not found", Text: err.Error(), Level: ops.Attention, Link: "/", LinkText: "Go to the overview"}, http.StatusNotFound
	switch {
	case errors.Is(err, ops.ErrCursor):
		code, p.Title, p.Link, p.LinkText = http.StatusBadRequest, "No such page of this list", with(r.URL, "after", ""), "Go to the first page"
	case !errors.Is(err, ratchet.ErrNotFound) && !errors.Is(err, errNoPage):
		code, p.Title, p.Level, p.Link = http.StatusServiceUnavailable, "This cannot be read now", ops.Trouble, ""
	}
	return view{Template: "problem", Title: p.Title, Data: p}, code
}
