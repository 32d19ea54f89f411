package console

import (
	"bytes"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// pages holds each page's template, with the layout, by name.
type pages map[string]*template.Template

func parsePages() pages {
	tones := map[ops.State]string{ops.Live: "good", ops.InFlight: "busy", ops.Waiting: "warn", ops.Dead: "bad"}
	funcs := template.FuncMap{
		"line": text.Line, "body": text.Body, "count": text.Count, "plural": text.Plural, "time": text.Time, "rate": rate,
		"command": text.Command,
		"since":   func(t time.Time) string { return text.Age(time.Since(t)) },
		"tone":    func(state ops.State) string { return tones[state] },
		"top":     func(causes []ops.Cause) []ops.Cause { return causes[:min(len(causes), 5)] },
	}
	parsed := pages{}
	for _, name := range []string{"overview", "waiting", "dead", "letter", "explain", "problem"} {
		parsed[name] = template.Must(template.New("layout.html").Funcs(funcs).ParseFS(files, "pages/layout.html", "pages/"+name+".html"))
	}
	return parsed
}

// noticeCookie carries a form's answer across the redirect that follows it. In
// the URL, another site could choose the words.
const noticeCookie = "ratchet-notice"

// page serves the named template with what load returns.
func (c *Console) page(name, title string, load func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := load(r)
		if err != nil {
			c.problem(w, r, err)
			return
		}
		c.render(w, r, http.StatusOK, name, title, data)
	}
}

// form runs do, and returns to the page that the form was on with do's answer.
func (c *Console) form(do func(*http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		notice, err := do(r)
		if err != nil {
			notice = "That did not work: " + err.Error()
		}
		back := url.URL{Path: "/"}
		if from, err := url.Parse(r.Referer()); err == nil {
			switch from.Path {
			case "/waiting", "/dead", "/explain":
				back.Path, back.RawQuery = from.Path, from.RawQuery
			case "/letter": // a replay may clear it
				back.Path, back.RawQuery = "/explain", from.RawQuery
			}
		}
		setNotice(w, url.QueryEscape(notice), 10)
		http.Redirect(w, r, back.String(), http.StatusSeeOther)
	}
}

func setNotice(w http.ResponseWriter, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{Name: noticeCookie, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode})
}

func (c *Console) problem(w http.ResponseWriter, r *http.Request, err error) {
	status, problem := http.StatusServiceUnavailable, struct {
		Title, Text string
		Passing     bool // so the page keeps trying
	}{"This cannot be read now", err.Error(), true}
	if errors.Is(err, ratchet.ErrNotFound) {
		status, problem.Title, problem.Passing = http.StatusNotFound, "Not found", false
	}
	c.render(w, r, status, "problem", problem.Title, problem)
}

func (c *Console) render(w http.ResponseWriter, r *http.Request, status int, name, title string, data any) {
	var notice string
	// A refresh by the script must not use up the notice of the page being opened.
	if cookie, err := r.Cookie(noticeCookie); err == nil && r.Header.Get("Sec-Fetch-Dest") != "empty" {
		notice, _ = url.QueryUnescape(cookie.Value)
		setNotice(w, "", -1)
	}
	var page bytes.Buffer
	if err := c.pages[name].Execute(&page, struct {
		Name, Title, Notice string
		Data                any
	}{c.api.Name(), title, notice, data}); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w)
}
