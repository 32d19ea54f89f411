package core

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/wire"
)

const (
	enginePart = "engine"
	// drainLimit leaves room within a 30 s grace period.
	drainLimit = 24 * time.Second
	abortLimit = 500 * time.Millisecond
	// farewellLimit is for the last requests of a stop.
	farewellLimit = 2 * time.Second
)

var errStopped = errors.New("stopping")

// Run works until ctx ends, then drains. An engine runs once.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.Mistakes(); err != nil {
		return err
	}
	if !e.started.CompareAndSwap(nil, new(time.Now())) {
		return errors.New("ratchet: an engine runs only once")
	}
	defer e.wire.Close()
	stop, cancel := context.WithCancel(ctx)
	defer cancel()
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()

	defer e.observe()()
	var background, services sync.WaitGroup
	background.Go(func() { e.limitDrain(stop, work, func() { cancel(); abort() }) })
	if e.env.Health.Persist(stop, enginePart, func() error { return e.setUp(stop) }) == nil {
		e.env.Health.Report(enginePart, nil)
		background.Go(func() { e.every(work, e.beat) })
		for _, own := range e.streams {
			background.Go(func() { e.every(work, func(ctx context.Context) error { return e.watch(ctx, own) }) })
		}
		background.Go(func() { e.every(stop, e.sweep) })
		background.Go(func() { _ = e.recount(stop); e.every(stop, e.recount) })
		for _, service := range e.services {
			services.Go(func() { service(stop, work) })
		}
		<-stop.Done()
		awaitServices(work, &services)
		for _, cleanUp := range e.afterDrain {
			cleanUp()
		}
		defer e.leave(context.WithoutCancel(ctx))
	}
	e.stopped.Store(true)
	abort()
	background.Wait()
	if ctx.Err() == nil {
		return nats.ErrConnectionClosed
	}
	return nil
}

// awaitServices does not wait much past the time to drain: a service may be in user code that ignores its context.
func awaitServices(work context.Context, services *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		services.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-work.Done():
		select {
		case <-done:
		case <-time.After(abortLimit):
		}
	}
}

// limitDrain aborts when the connection is closed for good, and when a stop takes too long or has no NATS to drain to.
func (e *Engine) limitDrain(stop, work context.Context, abort func()) {
	defer abort()
	conn := e.env.JS.Conn()
	for retry.Sleep(stop, time.Second) {
		if conn.IsClosed() {
			return
		}
	}
	e.stopped.Store(true)
	began, connected := time.Now(), time.Now()
	for time.Since(began) < drainLimit && time.Since(connected) < e.env.Lease.Interval() && retry.Sleep(work, 20*time.Millisecond) {
		if conn.IsConnected() {
			connected = time.Now()
		}
	}
}

func (e *Engine) setUp(ctx context.Context) error {
	if !e.env.JS.Conn().IsConnected() {
		return wire.ErrDisconnected
	}
	if err := e.setUpStreams(ctx); err != nil {
		return err
	}
	if _, err := e.env.Tickets.List(ctx); err != nil {
		return err
	}
	return e.env.Lease.Renew(ctx, e.heartbeat())
}

// every repeats step at the pace of the heartbeat, and sooner at first and while it fails.
func (e *Engine) every(ctx context.Context, step func(context.Context) error) {
	for delay := e.env.Lease.Interval() / 8; retry.Sleep(ctx, delay); {
		if delay = e.env.Lease.Interval(); step(ctx) != nil {
			delay /= 8
		}
	}
}

func (e *Engine) beat(ctx context.Context) error {
	problem := e.Ready()
	err := e.env.Lease.Renew(ctx, e.heartbeat())
	if ctx.Err() == nil {
		e.env.Health.Report("heartbeat", err)
	}
	return cmp.Or(err, problem) // so that the others soon hear when it is over
}

func (e *Engine) sweep(ctx context.Context) error {
	err := e.env.Tickets.Sweep(ctx)
	if err != nil {
		e.env.Log.Debug("sweep failed", "error", err.Error())
	}
	return nil
}

// leave also flushes the last acknowledgements, which go out ahead of its request.
func (e *Engine) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellLimit)
	defer cancel()
	if err := e.env.Lease.Release(ctx); err != nil {
		e.env.Log.Warn("could not sign off: other instances take over when the lease ends", "error", err.Error())
		return
	}
	e.leaveMarks(ctx)
}

// Ready returns nil while the engine can work, or else why it cannot.
func (e *Engine) Ready() error {
	if e.stopped.Load() {
		return errStopped
	}
	if !e.env.JS.Conn().IsConnected() {
		return wire.ErrDisconnected
	}
	return e.env.Health.Err()
}
