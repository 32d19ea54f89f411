package console

import (
	"errors"
	"net/http"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// shownBytes keeps a page that is fetched every second small.
const shownBytes = 64 << 10

type explanation struct {
	ops.Explanation
	// Waiters are the records that wait for this one.
	Waiters ops.Cause
	// Cleared says that the reader came for a dead letter, and there is none.
	Cleared   bool
	Steerable bool
}

func (c *Console) explain(r *http.Request, _ snapshot) (view, error) {
	found, err := c.api.Find(r.Context(), r.FormValue("key"))
	if err != nil {
		return view{}, err
	}
	if len(found) > 1 {
		return view{Template: "matches", Title: "Several records", Data: found}, nil
	}
	page := explanation{Explanation: found[0], Cleared: r.URL.Path == "/letter", Steerable: c.steerable(found[0])}
	if page.Object != nil {
		page.Waiters, err = c.api.WaitingFor(r.Context(), *page.Object)
	}
	return view{Template: "explain", Title: text.Line(page.Key), Data: page}, err
}

type letter struct {
	ops.Letter
	Shown        []byte
	Decoded, Cut bool
}

// letter shows what has become of the record once its letter is gone.
func (c *Console) letter(r *http.Request, s snapshot) (view, error) {
	found, err := c.api.DeadLetter(r.Context(), r.FormValue("key"))
	if errors.Is(err, ratchet.ErrNotFound) {
		now, explainErr := c.explain(r, s)
		if e, ok := now.Data.(explanation); explainErr == nil && ok && e.State != ops.Absent {
			return now, nil
		}
	}
	page := letter{Letter: found}
	page.Shown, page.Decoded = text.Msgpack(found.Value)
	if !page.Decoded {
		page.Shown = found.Value
	}
	page.Shown, page.Cut = text.Start(page.Shown, shownBytes), len(page.Shown) > shownBytes
	return view{Template: "letter", Title: "Dead letter", Data: page}, err
}
