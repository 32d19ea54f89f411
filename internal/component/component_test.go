package component_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/ratchettest"
)

func program(t *testing.T, js jetstream.JetStream, name string) *core.Engine {
	t.Helper()
	e, err := core.New(js, core.Config{Name: name})
	expect(t, err, "")
	return e
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestNoTwoProgramsShareAName(t *testing.T) {
	js := ratchettest.NewServer(t).Connect()
	words := []string{""}
	for i := 0; len(words[i]) < 4; i++ {
		words = append(words, words[i]+"2", words[i]+"_", words[i]+"-")
	}
	seen := map[string]bool{}
	for _, name := range words[1:] {
		e := program(t, js, name)
		for _, view := range words[1:] {
			derived := component.Name(e, "view", view)
			if seen[derived] {
				t.Fatalf("%s and %s give %s, and so does another pair", name, view, derived)
			}
			seen[derived] = true
		}
	}
}

func TestAnotherProgramsConsumerIsLeftAlone(t *testing.T) {
	server := ratchettest.NewServer(t)
	server.Stream("EVENTS", "events.>")
	ours := component.Consumer{Engine: program(t, server.Connect(), "shop"), Stream: "EVENTS", Name: "shared", AckWait: time.Second}
	theirs := ours
	theirs.Engine = program(t, server.Connect(), "bank")
	expect(t, ours.Source(nil).Prepare(t.Context()), "")
	expect(t, theirs.Source(nil).Prepare(t.Context()), `belongs to the program "shop"`)
	expect(t, theirs.Rewind(t.Context()), `belongs to the program "shop"`)
	expect(t, ours.Rewind(t.Context()), "")
}

func TestSubjectsMustMatchTheStream(t *testing.T) {
	server := ratchettest.NewServer(t)
	js := server.Connect()
	server.Stream("EVENTS", "old.>")
	_, err := js.Publish(t.Context(), "old.one", nil)
	expect(t, err, "")
	_, err = js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"ev.*.made", "log.>"}})
	expect(t, err, "")
	const refused = "matches nothing in stream EVENTS, which takes ev.*.made, log.>"
	for subject, want := range map[string]string{
		"ev.a.made": "", "ev.>": "", "*.a.*": "", "log.a.b": "", "old.*": "",
		"events.>": refused, "ev.a": refused, "ev.a.made.b": refused, "log": refused,
	} {
		c := component.Consumer{Engine: program(t, js, "shop"), Stream: "EVENTS", Name: "c", Subjects: []string{subject}}
		expect(t, c.Source(nil).Prepare(t.Context()), want)
	}
}
