package inbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

// secret stands for personal data.
const secret = "guest@example.org"

type order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Version  int64  `json:"version"`
	Note     string `json:"note"`
}

type (
	config  = inbox.Config[order]
	handler = func(context.Context, *inbox.Run, order) error
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func orders(prefix string, n int) []order {
	all := make([]order, n)
	for i := range all {
		all[i] = order{ID: fmt.Sprint(prefix, i), Note: secret}
	}
	return all
}

func byCustomer(o order) (string, int64) { return o.Customer, o.Version }

// instance is an engine with the inbox "orders", behind its own proxy.
type instance struct {
	*inbox.Inbox[order]
	t      *testing.T
	js     jetstream.JetStream
	engine *ratchet.Engine
	proxy  *ratchettest.Proxy
	stop   func()
	// log has the warnings and errors.
	log *diary
}

func newServer(t *testing.T) *ratchettest.Server {
	t.Parallel()
	return ratchettest.NewServer(t)
}

func declare(t *testing.T, server *ratchettest.Server, cfg config) *instance {
	t.Helper()
	proxy := server.Proxy()
	in := declareOn(t, proxy.Connect(), cfg)
	in.proxy = proxy
	return in
}

func declareOn(t *testing.T, js jetstream.JetStream, cfg config) *instance {
	t.Helper()
	log := new(diary)
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := ratchet.New(js, ratchet.Config{Name: "test", Lease: 2 * time.Second, Logger: logger})
	must(t, err)
	cfg.Name, cfg.ID = "orders", func(o order) string { return o.ID }
	return &instance{Inbox: inbox.New(engine, cfg), t: t, js: js, engine: engine, log: log}
}

func (in *instance) run() *instance {
	in.t.Helper()
	in.stop = ratchettest.Run(in.t, in.engine.Run)
	ratchettest.Eventually(in.t, in.engine.Ready)
	return in
}

func start(t *testing.T, server *ratchettest.Server, cfg config) *instance {
	t.Helper()
	return declare(t, server, cfg).run()
}

func (in *instance) core() *core.Engine { return core.Of(in.engine) }

func (in *instance) add(events ...order) {
	in.t.Helper()
	must(in.t, in.Add(in.t.Context(), events...))
}

func (in *instance) explain(id string) (core.Explanation, error) {
	return in.core().Types()[0].Explain(in.t.Context(), id)
}

func (in *instance) reach(state string, events ...order) {
	in.t.Helper()
	for _, event := range events {
		ratchettest.Eventually(in.t, func() error {
			got, err := in.explain(event.ID)
			if err == nil && got.State != state {
				err = fmt.Errorf("%s is %v, want %q", event.ID, got, state)
			}
			return err
		})
	}
}

// notes waits until there are this many of a status.
func (in *instance) notes(status notes.Status, want int) (found []notes.Note) {
	in.t.Helper()
	ratchettest.Eventually(in.t, func() error {
		listed, err := in.core().Notes().List(in.t.Context(), status)
		if err == nil {
			found, err = in.core().Notes().Read(in.t.Context(), listed...)
		}
		if err == nil && len(found) != want {
			err = fmt.Errorf("the %s notes are %v, want %d", status, found, want)
		}
		return err
	})
	return found
}

func (in *instance) replay(letter notes.Note) {
	in.t.Helper()
	must(in.t, in.core().Queue(letter.Queue).Enqueue(in.t.Context(), 0, queue.Request{Key: letter.Key, Reason: queue.Replay}))
}

// clean waits until nothing is stored but heartbeats and what is left of ended events.
func (in *instance) clean() {
	in.t.Helper()
	in.holdsOnlyEnds("inbox", "jobs", "state")
}

func (in *instance) holdsOnlyEnds(roles ...string) {
	in.t.Helper()
	ctx := in.t.Context()
	ratchettest.Eventually(in.t, func() error {
		for _, role := range roles {
			stream := in.core().NewStream(role, jetstream.LimitsPolicy)
			listing, err := stream.List(ctx, ">")
			if err != nil {
				return err
			}
			entries, err := stream.GetFresh(ctx, listing.Keys...)
			if err != nil {
				return err
			}
			for _, e := range entries {
				bare := strings.HasPrefix(string(e.Data), `{"end":"`) && !strings.Contains(string(e.Data), secret)
				if e.Seq != 0 && !bare && !strings.HasPrefix(e.Key, "instance.") && e.Key != "counts" && e.Key != "epoch" && !strings.HasPrefix(e.Key, "source.") && e.Key != "orders.healed" {
					return fmt.Errorf("%s still has %s: %.300s", role, e.Key, e.Data)
				}
			}
		}
		return nil
	})
}

// diary records what handlers do.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) write(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *diary) Write(line []byte) (int, error) {
	d.write("%s", line)
	return len(line), nil
}

// read returns the rest of each line that starts with prefix.
func (d *diary) read(prefix string) (found []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, line := range d.lines {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			found = append(found, rest)
		}
	}
	return found
}

func (d *diary) await(t *testing.T, prefix string, count int) {
	t.Helper()
	ratchettest.Until(t, fmt.Sprintf("%d lines start with %q", count, prefix), func() bool { return len(d.read(prefix)) >= count })
}

func (d *diary) expect(t *testing.T, prefix string, want ...string) {
	t.Helper()
	if got := d.read(prefix); !slices.Equal(got, want) {
		t.Errorf("after %q the diary has %q, want %q", prefix, got, want)
	}
}

// note is a handler that writes the event's ID in a step.
func (d *diary) note(_ context.Context, run *inbox.Run, o order) error {
	return run.Do("note", func() error {
		d.write("%s;", run.ID())
		return nil
	})
}
