package inbox_test

import (
	"context"
	"encoding/json"
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/notes"
)

// The file has the three streams of the first release, whose instance died with an event in each state.
// Its handler had the steps of this one, and the result of its step "one" was "old" and the event's note.
func TestEventsThatTheFirstReleaseStoredGoOn(t *testing.T) {
	server := newServer(t)
	js := server.Connect()
	var streams []struct {
		Config   jetstream.StreamConfig
		Messages []struct{ Subject, Data string }
	}
	stored, err := os.ReadFile("testdata/first-release.json")
	must(t, err)
	must(t, json.Unmarshal(stored, &streams))
	for _, stream := range streams {
		_, err := js.CreateStream(t.Context(), stream.Config)
		must(t, err)
		for _, m := range stream.Messages {
			_, err := js.Publish(t.Context(), m.Subject, []byte(m.Data))
			must(t, err)
		}
	}

	var d diary
	in := declare(t, server, config{Order: byCustomer, Handle: func(_ context.Context, run *inbox.Run, o order) error {
		one, err := inbox.Step(run, "one", func() (string, error) { return "new " + o.Note, nil })
		if err == nil && o.ID == "sleeping" {
			err = run.Sleep("nap", day)
		}
		if err != nil {
			return err
		}
		return run.Do("two", func() error {
			d.write("%s: %s, %t", o.ID, one, run.MayHaveRun())
			return nil
		})
	}})
	for id, want := range map[string]inbox.State{
		"done": inbox.Done, "dead": inbox.Dead, "waiting": inbox.Waiting, "sleeping": inbox.Sleeping, "line2": inbox.Queued, "running1": inbox.Running,
	} {
		if got, err := in.Get(t.Context(), id); err != nil || got.State != want {
			t.Errorf("%s is %+v, %v", id, got, err)
		}
	}
	in.run().add(order{ID: "done"}, order{ID: "line4", Customer: "c", Version: 4, Note: "n-line4"})
	in.replay(in.notes(notes.Dead, 1)[0])
	in.reach("done", order{ID: "dead"}, order{ID: "line4"})
	in.clean()

	d.expect(t, "done")
	d.expect(t, "sleeping: ", "old n-sleeping, false")
	d.expect(t, "line", "1: old n-line1, true", "2: new n-line2, false", "3: new n-line3, false", "4: new n-line4, false")
	for _, id := range []string{"dead", "waiting", "running1", "running2", "running3", "running4"} {
		d.expect(t, id+": ", "old n-"+id+", true")
	}
}
