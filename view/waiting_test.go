package view_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view"
)

// waiting waits until just these models are listed.
func (i *instance) waiting(want ...string) {
	i.t.Helper()
	ratchettest.Eventually(i.t, func() error {
		var got []string
		err := i.core().Notes().OfKind(i.t.Context(), notes.Waiting, "accounts", func(page []notes.Note) error {
			for _, note := range page {
				got = append(got, note.ID)
			}
			return nil
		})
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%q wait, want %q", got, want)
		}
		return err
	})
}

func TestUpdatesWithoutACreateAreListed(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{})
	i.run()
	r.instance(view.Config{}).run()
	long := strings.Repeat("é", 256)
	r.publish(
		event("update", "a", 2, `{}`), event("update", long, 2, `{}`), event("update", "to be deleted", 2, `{}`),
		event("create", "again", 1, `{}`), event("delete", "again", 2, `{}`), event("update", "again", 4, `{}`),
		event("update", "late", 2, `{}`), event("create", "late", 1, `{}`),
		event("delete", "gone", 3, `{}`), event("update", "gone", 2, `{}`),
	)
	must(t, i.Apply(t.Context(), event("update", "applied", 2, `{}`)))
	i.waiting("a", "again", "applied", "to be deleted", long)

	r.publish(event("create", "again", 3, `{}`), event("create", long, 1, `{}`), event("delete", "to be deleted", 3, `{}`))
	must(t, i.Apply(t.Context(), event("create", "applied", 1, `{}`)))
	i.waiting("a")
}

func TestWaitsThatOthersStartOrEndAreFound(t *testing.T) {
	r := newRig(t)
	i, outsider := r.instance(view.Config{}), declare(nil, view.Config{Store: r.store()})
	stop := i.run()
	r.publish(event("update", "ended", 2, `{}`))
	i.waiting("ended")
	stop()

	started := event("update", "started", 2, `{}`)
	must(t, outsider.Apply(t.Context(), event("create", "ended", 1, `{}`), started))
	r.publish(started) // a duplicate by now, as in a rebuild
	i = r.instance(view.Config{})
	i.run()
	i.waiting("started")
}
