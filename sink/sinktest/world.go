package sinktest

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

const (
	lease = 2 * time.Second
	// settle is longer than any request is kept back.
	settle = 5 * time.Second
	// unsent is a value for which Build sends nothing.
	unsent = "unsent"
)

// world is a bucket, the instances that sync it, and what the store should hold.
type world struct {
	*testing.T
	store  Store
	nats   *ratchettest.Server
	bucket jetstream.KeyValue
	// want has the value of every key that was ever written, "" if the store should have none.
	want map[string]string
}

type instance struct {
	engine *ratchet.Engine
	nats   *ratchettest.Proxy
	store  *proxy
	stop   func()
}

func newWorld(t *testing.T, store Store) *world {
	server := ratchettest.NewServer(t)
	return &world{t, store, server, server.Bucket("records", 1), map[string]string{}}
}

func (w *world) declare(js jetstream.JetStream, addr string) *ratchet.Engine {
	engine, err := ratchet.New(js, ratchet.Config{
		Name: "sinktest", Bucket: "records", Lease: lease, Settle: settle,
		Logger: slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	must(w.T, err)
	put := w.store.Declare(engine, addr)
	for _, name := range []string{"note", "task"} {
		ratchet.Sync(engine, ratchet.Entity[string]{
			Name: name, Prefix: name + ".",
			Decode: func(value []byte, into *string) error {
				*into = string(value)
				return nil
			},
			Build: func(_ context.Context, b *ratchet.Builder, value string) error {
				if value == unsent {
					return nil
				}
				return put(b, value)
			},
		})
	}
	return engine
}

func (w *world) start() *instance {
	i := &instance{nats: w.nats.Proxy(), store: newProxy(w.T, w.store.Addr)}
	i.engine = w.declare(i.nats.Connect(), i.store.listener.Addr().String())
	i.stop = ratchettest.Run(w.T, i.engine.Run)
	ratchettest.Eventually(w.T, i.engine.Ready)
	return i
}

// operate returns the API of an engine that does not run, as a command has it.
func (w *world) operate() *ops.API {
	api := ops.New(w.declare(w.nats.Connect(), w.store.Addr))
	w.Cleanup(api.Close)
	return api
}

func (w *world) put(key, value string) (revision uint64) {
	revision, err := w.bucket.PutString(w.Context(), key, value)
	must(w.T, err)
	w.want[key] = value
	if value == unsent || value == w.store.Refused {
		w.want[key] = ""
	}
	return revision
}

func (w *world) remove(key string) {
	must(w.T, w.bucket.Delete(w.Context(), key))
	w.want[key] = ""
}

// churn writes each of some dozens of records, and deletes a few that differ from round to round.
func (w *world) churn(round int) {
	for n := range 60 {
		if key := fmt.Sprint("note.n", n); n%10 == round%10 && round > 0 {
			w.remove(key)
		} else {
			w.put(key, fmt.Sprintf("r%dn%d", round, n))
		}
	}
}

func (w *world) holds(key, want string) error {
	typ, id, _ := strings.Cut(key, ".")
	got, err := w.store.Read(w.Context(), typ, id)
	if err == nil && got != want {
		err = fmt.Errorf("the store holds %q for %s, want %q", got, key, want)
	}
	return err
}

// converge waits until the store holds what it should.
func (w *world) converge() {
	w.Helper()
	for key, want := range w.want {
		ratchettest.Eventually(w.T, func() error { return w.holds(key, want) })
	}
}

// finish is converge, after which verify must have compared every record and found no drift.
func (w *world) finish() {
	w.Helper()
	w.converge()
	if w.store.SkipVerify {
		return
	}
	api := w.operate()
	ratchettest.Eventually(w.T, func() error {
		report, err := api.Verify(w.Context(), ops.VerifyOptions{})
		if err == nil && (report.Drifts() > 0 || report.InFlight > 0 || report.Failed > 0 || report.Checked == 0) {
			err = fmt.Errorf("verify reports %+v", report)
		}
		return err
	})
	w.converge()
}

func (w *world) wait(what string, done <-chan struct{}) {
	w.Helper()
	select {
	case <-done:
	case <-time.After(time.Minute):
		w.Fatal("gave up waiting for " + what)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
