package proof

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

const (
	// A test of takeovers uses shortLease. One that counts messages keeps the default, which a busy machine
	// does not overrun.
	shortLease  = time.Second
	shortSettle = time.Second
)

func withShortLease(cfg *ratchet.Config) { cfg.Lease = shortLease }

// instance is one running engine, behind a proxy of its own.
type instance struct {
	*ratchet.Engine
	*ratchettest.Proxy
	js        jetstream.JetStream
	directory *ratchet.Lookup
	stop      func()
}

// start runs an instance on the world's server.
func (w *world) start(changes ...func(*ratchet.Config)) *instance {
	w.t.Helper()
	return w.startBehind(w.server.Proxy(), changes...)
}

// startBehind runs an instance behind a proxy whose faults may be set already.
func (w *world) startBehind(proxy *ratchettest.Proxy, changes ...func(*ratchet.Config)) *instance {
	w.t.Helper()
	i := w.startOn(proxy.Connect(), changes...)
	i.Proxy = proxy
	return i
}

// startOn runs an instance with no proxy.
func (w *world) startOn(js jetstream.JetStream, changes ...func(*ratchet.Config)) *instance {
	w.t.Helper()
	cfg := ratchet.Config{
		Name: program, Bucket: sourceBucket, Markers: markerBucket, Settle: shortSettle,
		Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
	}
	for _, change := range changes {
		change(&cfg)
	}
	engine, err := ratchet.New(js, cfg)
	w.must(err)
	directory := declare(engine, w.find(js.Conn()), w.stores.declare(engine, js.Conn())...)
	return &instance{Engine: engine, js: js, directory: directory, stop: ratchettest.Run(w.t, func(ctx context.Context) error {
		if err := engine.Run(ctx); !errors.Is(err, nats.ErrConnectionClosed) { // as kill leaves it
			return err
		}
		return nil
	})}
}

// kill is a crash: NATS hears nothing more from the instance. The test's end waits for its goroutines.
func (i *instance) kill() {
	i.Cut()
	i.js.Conn().Close()
	go i.stop()
}

func (w *world) awaitReady(instances ...*instance) {
	w.t.Helper()
	for _, i := range instances {
		ratchettest.Eventually(w.t, i.Ready)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) has(text string) bool { return strings.Contains(l.String(), text) }

func (l *logBuffer) tail(lines int) string {
	all := strings.SplitAfter(l.String(), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "")
}
