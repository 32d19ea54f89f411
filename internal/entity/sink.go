package entity

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
	"github.com/ratchet/ratchet/internal/wire"
)

// ErrQueued is ratchet.ErrQueued.
var ErrQueued = errors.New("queued to be applied later")

const (
	requestTimeout = 5 * time.Second
	funcTimeout    = 30 * time.Second
	// lateLimit is how long after its timeout a reply is still listened for.
	lateLimit = time.Minute
	// headerRoom is kept free in a NATS message for its trace.
	headerRoom = 1024
)

// Message is ratchet.Message.
type Message struct {
	Subject string
	Data    []byte
}

// Sink is a dependency that takes messages.
type Sink struct {
	dependency *dependency.Dependency
	// start sends a message without waiting, and may return what to call if no answer comes in time.
	start func(ctx context.Context, m Message, call *dependency.Call) (giveUp func(), err error)
	// payload is the largest message that NATS takes, as of the last batch. It is nil for other sinks.
	payload *atomic.Int64
	quiet   bool
	// queued is when a message was last only queued, in Unix microseconds.
	queued atomic.Int64
}

// Name returns the sink's name.
func (k *Sink) Name() string { return k.dependency.Name }

func (k *Sink) limit() int {
	if k.payload == nil || k.payload.Load() == 0 {
		return math.MaxInt
	}
	return int(k.payload.Load()) - headerRoom
}

func (s *Syncer) newSink(name string, timeout time.Duration) *Sink {
	k := &Sink{dependency: s.engine.NewDependency(name, timeout)}
	// A run of refusals looks like an outage. A record that the sink took before tells them apart.
	k.dependency.OnDown(func() {
		if key := k.dependency.Proven.Load(); key != nil {
			s.queue.Offer(queue.Request{Key: *key, Reason: Resync})
		}
	})
	s.dependencies = append(s.dependencies, k.dependency)
	return k
}

func (k *Sink) finish(call *dependency.Call, err error) {
	call.Finish(err == nil || errors.Is(err, ErrQueued) || retry.IsPermanent(err), err)
}

// NewSink declares a sink that is a blocking function.
func (s *Syncer) NewSink(name string, send func(context.Context, Message) error) *Sink {
	k := s.newSink(name, funcTimeout)
	safely := func(ctx context.Context, m Message) (err error) {
		defer retry.Recover(&err)
		return send(ctx, m)
	}
	k.start = func(ctx context.Context, m Message, call *dependency.Call) (func(), error) {
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			k.finish(call, safely(ctx, m))
		}()
		return cancel, nil
	}
	return k
}

// NewQuietSink is NewSink for one that the log does not name.
func (s *Syncer) NewQuietSink(name string, send func(context.Context, Message) error) *Sink {
	k := s.NewSink(name, send)
	k.quiet = true
	return k
}

// NewRequestSink declares a sink that answers NATS requests.
func (s *Syncer) NewRequestSink(name string, confirm func(reply []byte) error) *Sink {
	k := s.newSink(name, requestTimeout)
	k.payload = &s.payload
	r := &requester{sink: k, confirm: confirm, wire: wire.New(s.env.JS.Conn()), calls: map[int]*dependency.Call{}}
	k.start = r.start
	s.engine.AfterDrain(r.wire.Close)
	return k
}

type requester struct {
	sink    *Sink
	confirm func([]byte) error
	wire    *wire.Client
	// route and request are used only by start, which one goroutine runs at a time.
	route   *wire.Route
	request nats.Msg

	mu    sync.Mutex
	calls map[int]*dependency.Call
	last  int
}

func (r *requester) start(ctx context.Context, m Message, call *dependency.Call) (_ func(), err error) {
	if r.route == nil {
		if r.route, err = r.wire.Listen(r.reply); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	r.last++
	n := r.last
	r.calls[n] = call
	r.mu.Unlock()
	r.request = nats.Msg{Subject: m.Subject, Data: m.Data, Header: telemetry.Header(ctx)}
	if err := r.route.Send(n, &r.request); err != nil {
		r.take(n)
		return nil, publishError(err)
	}
	return func() { time.AfterFunc(lateLimit, func() { r.take(n) }) }, nil
}

func (r *requester) take(n int) *dependency.Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	call := r.calls[n]
	delete(r.calls, n)
	return call
}

func (r *requester) reply(n int, m *nats.Msg) {
	if call := r.take(n); call != nil {
		r.sink.finish(call, r.judge(m))
	}
}

func (r *requester) judge(m *nats.Msg) (err error) {
	defer retry.Recover(&err)
	if wire.Status(m) == wire.NoResponders {
		return nats.ErrNoResponders
	}
	return r.confirm(m.Data)
}

func publishError(err error) error {
	if errors.Is(err, nats.ErrBadSubject) || errors.Is(err, nats.ErrMaxPayload) {
		return retry.Permanent(err)
	}
	return err
}

// NewPublishSink declares a sink whose subscribers never reply. One flush confirms all that was published before it.
func (s *Syncer) NewPublishSink(name string) *Sink {
	k := s.newSink(name, requestTimeout)
	k.payload = &s.payload
	conn := s.env.JS.Conn()
	var mu sync.Mutex
	var unflushed []*dependency.Call
	var flushing sync.Mutex
	flush := func() {
		flushing.Lock()
		defer flushing.Unlock()
		mu.Lock()
		calls := unflushed
		unflushed = nil
		mu.Unlock()
		err := conn.FlushTimeout(requestTimeout)
		for _, call := range calls {
			k.finish(call, cmp.Or(err, ErrQueued))
		}
	}
	k.start = func(ctx context.Context, m Message, call *dependency.Call) (func(), error) {
		if !conn.IsConnected() {
			return nil, wire.ErrDisconnected
		}
		if err := conn.PublishMsg(&nats.Msg{Subject: m.Subject, Data: m.Data, Header: telemetry.Header(ctx)}); err != nil {
			return nil, publishError(err)
		}
		mu.Lock()
		defer mu.Unlock()
		if unflushed = append(unflushed, call); len(unflushed) == 1 {
			go flush()
		}
		return nil, nil
	}
	return k
}
