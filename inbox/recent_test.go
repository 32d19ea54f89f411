package inbox_test

import (
	"strings"
	"testing"

	"github.com/ratchet/ratchet/ratchettest"
)

// The instance that stored an event still remembers it as pending when its job arrives late.
func TestARememberedEventThatAnotherInstanceFinishedDoesNotRunAgain(t *testing.T) {
	server := newServer(t)
	var d diary
	late := start(t, server, config{Handle: d.note})
	jobs := late.proxy.Hold(func(f ratchettest.Frame) bool {
		return !f.ToServer && strings.HasPrefix(f.Subject, "ratchet.test.jobs.")
	})
	event := order{ID: "a"}
	late.add(event)
	ratchettest.Until(t, "the job is on its way", func() bool { return jobs.Caught() > 0 })

	other := start(t, server, config{Handle: d.note})
	other.add(event)
	other.reach("done", event)

	jobs.Release()
	late.add(order{ID: "b"})
	late.reach("done", order{ID: "b"})
	late.stop()
	other.clean()
	d.expect(t, "", "a;", "b;")
}
