package console

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/ratchet/ratchet/ops"
)

const shownRemovals = 100

type vanished struct {
	Total    uint64
	Removals []ops.Removal
}

func (c *Console) vanished(r *http.Request, s snapshot) (_ view, err error) {
	if s.Audit == nil {
		return view{}, errNoPage
	}
	var page vanished
	page.Total, err = c.api.Vanished(r.Context(), func(removal ops.Removal) bool {
		page.Removals = append(page.Removals, removal)
		return len(page.Removals) < shownRemovals
	})
	return view{Template: "vanished", Title: "Vanished", Data: page}, err
}

// confirmVanished confirms no more than the button named.
func (c *Console) confirmVanished(r *http.Request) (notice, error) {
	count, err := strconv.ParseUint(r.FormValue("count"), 10, 64)
	if err != nil {
		return notice{}, errors.New("the count is missing")
	}
	return said("Confirmed. The service removes those that the source still lacks.", c.api.ConfirmVanished(r.Context(), count))
}
