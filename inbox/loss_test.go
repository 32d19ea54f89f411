package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

type damage struct {
	how, role string
	// whileDown says that no instance runs meanwhile.
	whileDown bool
}

func (d damage) do(t *testing.T, js jetstream.JetStream) {
	name := "RATCHET_" + d.role + "_test"
	if d.how == "deleted" {
		must(t, js.DeleteStream(t.Context(), name))
		return
	}
	stream, err := js.Stream(t.Context(), name)
	must(t, err)
	must(t, stream.Purge(t.Context()))
}

func damages(roles ...string) (all []damage) {
	for _, role := range roles {
		for _, how := range []string{"purged", "deleted"} {
			all = append(all, damage{how, role, false}, damage{how, role, true})
		}
	}
	return all
}

func TestNoEventIsListedAsWaitingOnceTheInboxStreamIsLost(t *testing.T) {
	together(t, damages("INBOX"), func(t *testing.T, d damage) {
		server := ratchettest.NewServer(t)
		cfg := config{Handle: func(_ context.Context, _ *inbox.Run, o order) error {
			if o.ID == "new" {
				return nil
			}
			return inbox.Later(day, nil)
		}}
		in := start(t, server, cfg)
		in.add(orders("o", 20)...)
		in.notes(notes.Waiting, 20)
		if d.whileDown {
			in.stop()
		}
		if d.do(t, server.Connect()); d.whileDown {
			in = start(t, server, cfg)
		}
		in.notes(notes.Waiting, 0)
		ratchettest.Eventually(t, func() error { return in.Add(t.Context(), order{ID: "new"}) })
		in.ends("new", inbox.Done, "")
	})
}

// stranded has events that retry, sleep, await a signal and stand in line, until it is cured.
func stranded(cured *atomic.Bool) (config, []order) {
	events := append(append(orders("retry", 10), orders("line", 5)...), order{ID: "sleep"}, order{ID: "wait"})
	for i := 10; i < 15; i++ {
		events[i].Customer = "c"
	}
	return config{Order: byCustomer, Handle: func(_ context.Context, run *inbox.Run, o order) (err error) {
		switch o.ID {
		case "sleep":
			err = run.Sleep("nap", 2*time.Second)
		case "wait":
			_, err = inbox.Wait[int](run, "never", 2*time.Second)
		}
		if run.Catch(err) || err == nil && cured.Load() {
			return nil
		}
		return errors.Join(err, inbox.Later(time.Second, nil))
	}}, events
}

func TestEventsGoOnOnceTheJobsOrStateStreamIsLost(t *testing.T) {
	together(t, damages("JOBS", "STATE"), func(t *testing.T, d damage) {
		server := ratchettest.NewServer(t)
		var cured atomic.Bool
		cfg, events := stranded(&cured)
		in := start(t, server, cfg)
		in.add(events...)
		in.reach("waiting", events[:11]...)
		if d.whileDown {
			in.stop()
			events = append(events, orders("in a page", 10)...)
			in.add(events...)
		}
		if d.do(t, server.Connect()); d.whileDown {
			in = start(t, server, cfg)
		}
		cured.Store(true)
		in.reach("done", events...)
		in.clean()
	})
}

func TestEventsGoOnFromARestoredInboxStream(t *testing.T) {
	server := newServer(t)
	var cured atomic.Bool
	cfg, events := stranded(&cured)
	in := start(t, server, cfg)
	in.add(events...)
	in.reach("waiting", events[:11]...)
	in.stop()
	restore := server.Backup("RATCHET_INBOX_test")
	cured.Store(true)
	in = start(t, server, cfg)
	in.reach("done", events...)
	in.clean() // their jobs are gone
	restore()
	in.reach("done", events...)
	in.clean()
}

func TestAMirrorOfTheInboxStreamLosesNoEvent(t *testing.T) {
	server := newServer(t)
	var d diary
	cfg := config{Order: byCustomer, Handle: func(ctx context.Context, run *inbox.Run, o order) error {
		return errors.Join(run.Sleep("so that it is read", time.Millisecond), d.note(ctx, run, o))
	}}
	one, _ := start(t, server, cfg), start(t, server, cfg)
	// It answers direct gets, and has none of the events.
	_, err := one.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "BACKUP", AllowDirect: true, MirrorDirect: true,
		Mirror: &jetstream.StreamSource{Name: "RATCHET_INBOX_test", FilterSubject: "ratchet.test.inbox.epoch"},
	})
	must(t, err)
	ratchettest.Until(t, "the mirror answers", func() bool {
		reply, err := one.js.Conn().Request("$JS.API.DIRECT.GET.RATCHET_INBOX_test.ratchet.test.inbox.epoch", nil, time.Second)
		return err == nil && reply.Header.Get(jetstream.StreamHeader) == "BACKUP"
	})
	events := orders("o", 500)
	for i := range 50 {
		events[i].Customer = fmt.Sprint(i % 10)
	}
	one.add(events...)
	one.reach("done", events...)
	for _, event := range events {
		d.expect(t, event.ID+";", "")
	}
}
