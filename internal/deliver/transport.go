package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
	"github.com/ratchet/ratchet/internal/wire"
)

// lateLimit is how long after its timeout a reply is still listened for.
const lateLimit = time.Minute

// Transport is how flights reach a sink.
type Transport struct {
	// Start sends a flight without waiting, and leads to its Finish. If it returns an error, nothing went out.
	Start func(*Flight) error
	// Batches says that a flight may have many parcels.
	Batches bool
}

// Func calls send for each parcel, on a goroutine of its own.
func Func(send func(context.Context, *Parcel) error) Transport {
	safely := func(ctx context.Context, p *Parcel) (err error) {
		defer retry.Recover(&err)
		return send(ctx, p)
	}
	return Transport{Start: func(f *Flight) error {
		f.run(func(ctx context.Context) { f.Finish(safely(ctx, f.Parcels[0])) })
		return nil
	}}
}

func (f *Flight) run(call func(context.Context)) {
	ctx, cancel := context.WithCancel(f.Parcels[0].Ctx)
	f.OnTimeout(cancel)
	go func() {
		defer cancel()
		call(ctx)
	}()
}

// BatchFunc calls send for each batch. It returns a result for each parcel, or none if all worked.
func BatchFunc(send func(context.Context, []*Parcel) []error) Transport {
	return Transport{Batches: true, Start: func(f *Flight) error {
		f.run(func(ctx context.Context) { f.finish(nil, sendBatch(ctx, send, f.Parcels)) })
		return nil
	}}
}

// sendBatch halves a batch on which send panics, until the panic is one record's.
func sendBatch(ctx context.Context, send func(context.Context, []*Parcel) []error, parcels []*Parcel) []error {
	var results []error
	panicked := func() (err error) {
		defer retry.Recover(&err)
		results = send(ctx, parcels)
		return nil
	}()
	switch half := len(parcels) / 2; {
	case panicked != nil && half > 0:
		return slices.Concat(sendBatch(ctx, send, parcels[:half]), sendBatch(ctx, send, parcels[half:]))
	case panicked != nil:
		return []error{panicked}
	case len(results) == 0:
		return make([]error, len(parcels))
	case len(results) != len(parcels):
		wrong := fmt.Errorf("it returned %d results for %d changes: return one for each, or nil", len(results), len(parcels))
		return slices.Repeat([]error{wrong}, len(parcels))
	}
	return results
}

// Requests sends each message as a NATS request, and has confirm judge the first reply.
func Requests(client *wire.Client, confirm func(reply []byte) error) Transport {
	r := &requester{confirm: confirm, wire: client, flights: map[int]*Flight{}}
	return Transport{Start: r.start}
}

type requester struct {
	confirm func([]byte) error
	wire    *wire.Client
	// route and request are used only by start, which one goroutine runs at a time.
	route   *wire.Route
	request nats.Msg

	mu      sync.Mutex
	flights map[int]*Flight
	last    int
}

func (r *requester) start(f *Flight) (err error) {
	if r.route == nil {
		if r.route, err = r.wire.Listen(r.reply); err != nil {
			return publishError(err)
		}
	}
	r.mu.Lock()
	r.last++
	n := r.last
	r.flights[n] = f
	r.mu.Unlock()
	f.OnTimeout(func() { time.AfterFunc(lateLimit, func() { r.take(n) }) })
	r.request = message(f.Parcels[0])
	if err := r.route.Send(n, &r.request); err != nil {
		r.take(n)
		return publishError(err)
	}
	return nil
}

func message(p *Parcel) nats.Msg {
	return nats.Msg{Subject: p.Messages[0].Subject, Data: p.Messages[0].Data, Header: telemetry.Header(p.Ctx)}
}

func (r *requester) take(n int) *Flight {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.flights[n]
	delete(r.flights, n)
	return f
}

func (r *requester) reply(n int, m *nats.Msg) {
	if f := r.take(n); f != nil {
		f.Finish(r.judge(m))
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
	return untriedError{err}
}

// Publishes sends messages that get no reply. One flush confirms all that was published before it.
func Publishes(conn *nats.Conn, timeout time.Duration) Transport {
	var mu, flushing sync.Mutex
	var unflushed []*Flight
	flush := func() {
		flushing.Lock()
		defer flushing.Unlock()
		mu.Lock()
		flights := unflushed
		unflushed = nil
		mu.Unlock()
		err := conn.FlushTimeout(timeout)
		for _, f := range flights {
			f.Finish(cmp.Or(err, ErrQueued))
		}
	}
	return Transport{Start: func(f *Flight) error {
		if !conn.IsConnected() {
			return publishError(wire.ErrDisconnected)
		}
		if err := conn.PublishMsg(new(message(f.Parcels[0]))); err != nil {
			return publishError(err)
		}
		mu.Lock()
		defer mu.Unlock()
		unflushed = append(unflushed, f)
		if len(unflushed) == 1 {
			go flush()
		}
		return nil
	}}
}
