package console

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/ratchet/ratchet/ops"
)

// listing is one page of the waiting records or of the dead letters, by cause or by record.
type listing struct {
	ops.Query
	Dead, ByCause bool
	Tally         ops.Tally
	Groups        []ops.Cause
	Notes         []ops.Note
	Pager         pager
	// AsOf limits a replay to the letters that were there when the page was made.
	AsOf int64
}

func (c *Console) waiting(r *http.Request, s snapshot) (view, error) {
	page := listing{Query: query(r), Tally: s.Waiting}
	page.ByCause = page.Cause == "" && page.Match == "" && r.FormValue("by") != "record"
	err := page.load(r, c.api.Waiting, c.api.WaitingRecords)
	return view{Template: "list", Title: "Waiting", Data: page}, err
}

func (c *Console) dead(r *http.Request, s snapshot) (view, error) {
	page := listing{Query: query(r), Tally: s.Dead, Dead: true, ByCause: r.FormValue("by") == "cause"}
	err := page.load(r, c.api.DeadCauses, c.api.DeadLetters)
	page.AsOf = time.Now().UnixMilli()
	for _, note := range page.Notes {
		page.AsOf = max(page.AsOf, note.Time.UnixMilli()) // the server's clock may be ahead
	}
	return view{Template: "list", Title: "Dead letters", Data: page}, err
}

func (l *listing) load(r *http.Request, groups lister[ops.Cause], notes lister[ops.Note]) (err error) {
	if l.ByCause {
		l.Groups, l.Pager, err = list(r, groups)
	} else {
		l.Notes, l.Pager, err = list(r, notes)
	}
	return err
}

func query(r *http.Request) ops.Query {
	return ops.Query{Cause: r.FormValue("cause"), Match: r.FormValue("match"), After: r.FormValue("after")}
}

type lister[T any] func(context.Context, ops.Query) (ops.Page[T], error)

// A pager says which rows of how many are shown, and links to the others.
type pager struct {
	From, To, Total       uint64
	First, Previous, Next string
}

// list returns the page that r asks for or, if its rows have cleared, the last one that has any.
func list[T any](r *http.Request, read lister[T]) ([]T, pager, error) {
	q := query(r)
	page, err := read(r.Context(), q)
	if err == nil && len(page.Items) == 0 && q.After != "" {
		q.After = page.Previous
		page, err = read(r.Context(), q)
	}
	p := pager{From: page.Skipped + 1, To: page.Skipped + uint64(len(page.Items)), Total: page.Total}
	if page.Skipped > 0 || q.After != "" && page.Total == 0 {
		p.First = with(r.URL, "after", "")
	}
	if page.Skipped > 0 {
		p.Previous = with(r.URL, "after", page.Previous)
	}
	if page.Next != "" {
		p.Next = with(r.URL, "after", page.Next)
	}
	return page.Items, p, err
}

// with returns a link to u with one parameter changed, or left out if value is empty, and without a notice.
func with(u *url.URL, name, value string) string {
	parameters := u.Query()
	parameters.Del(noticeParameter)
	parameters.Del(name)
	if value != "" {
		parameters.Set(name, value)
	}
	return (&url.URL{Path: u.Path, RawQuery: parameters.Encode()}).String()
}
