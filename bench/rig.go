package main

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
)

// rig owns the servers, connections and processes of one round.
type rig struct {
	ctx      context.Context //nolint:containedctx // ends with the round
	cleanUps []func()
}

func newRig() *rig {
	ctx, cancel := context.WithCancel(context.Background())
	return &rig{ctx: ctx, cleanUps: []func(){cancel}}
}

// onClose has the round's end call f, in the reverse order of the calls.
func (r *rig) onClose(f func()) { r.cleanUps = append(r.cleanUps, f) }

func (r *rig) close() {
	for _, cleanUp := range slices.Backward(r.cleanUps) {
		cleanUp()
	}
}

// within runs one side of a comparison on a rig of its own, so that nothing of it is left to slow the other.
func within[T any](measure func(r *rig) T) T {
	r := newRig()
	defer r.close()
	return measure(r)
}

// scaled applies -scale to a count.
func scaled(n int) int { return max(int(float64(n)**scale), 1) }

func (r *rig) serverOptions() embedded.Options {
	dir := must(os.MkdirTemp("", "ratchet-bench"))
	r.onClose(func() { check(os.RemoveAll(dir)) })
	return embedded.Options{Dir: dir, Binary: *binary}
}

// server starts an empty NATS server.
func (r *rig) server() *embedded.Server {
	server := must(embedded.Start(r.serverOptions()))
	r.onClose(server.Stop)
	return server
}

// distant returns a URL that reaches server with roundTrip added, or its own for 0.
func (r *rig) distant(server *embedded.Server, roundTrip time.Duration) string {
	if roundTrip == 0 {
		return server.URL()
	}
	proxy := must(embedded.NewProxy(server.Addr()))
	r.onClose(proxy.Close)
	proxy.SetLatency(roundTrip)
	return proxy.URL()
}

func (r *rig) connect(url string) jetstream.JetStream {
	conn := must(nats.Connect(url, nats.MaxReconnects(-1)))
	r.onClose(conn.Close)
	return must(jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(1000), jetstream.WithDefaultTimeout(time.Minute)))
}

// start calls run, such as an engine's Run, until stop is called or the round ends.
func (r *rig) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		check(run(ctx))
	}()
	stop = func() {
		cancel()
		<-done
	}
	r.onClose(stop)
	return stop
}

// until waits for done and returns how long that took.
func until(what string, done func() bool) time.Duration {
	start := time.Now()
	for !done() {
		if time.Since(start) > 15*time.Minute {
			panic("gave up waiting for " + what)
		}
		time.Sleep(2 * time.Millisecond)
	}
	return time.Since(start)
}

func perSecond(n int, took time.Duration) float64 { return float64(n) / took.Seconds() }

// quiet is for an engine whose log is not part of what is measured.
var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
