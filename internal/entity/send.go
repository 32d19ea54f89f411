package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/telemetry"
	"github.com/ratchet/ratchet/internal/wire"
)

const quickTries = 3

var errStopping = errors.New("not tried: the instance is stopping")

// send is one message on its way to a sink.
type send struct {
	sink    *Sink
	message Message

	ctx    context.Context //nolint:containedctx // the send outlives the call that began it
	batch  *batch
	work   *work
	call   dependency.Call
	giveUp atomic.Value
	tries  int
	err    error
}

// launch stores the shares of claimed works, and starts their sends.
func (b *batch) launch(ctx context.Context, works []*work) error {
	if err := b.putShares(ctx, slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return !w.sharing })); err != nil {
		return err
	}
	tracer := telemetry.NewTracer()
	for _, w := range works {
		b.logProcessing(ctx, w)
		b.leaveRounds(w)
		if f, ok := errors.AsType[*failure](w.err); ok && !f.own && tried(f.err) {
			f.dependency.Failed(w.witness(), f.err)
		}
		if len(w.sends) == 0 {
			b.Done(w.item)
			continue
		}
		var header nats.Header
		if n := len(w.item.Deliveries); n > 0 {
			header = w.item.Deliveries[n-1].Header
		}
		var traced context.Context
		traced, w.span = tracer.Start(ctx, w.kind.texts.span, w.item.Key, header)
		w.unanswered.Store(int32(len(w.sends))) //nolint:gosec // a few
		for i, sends := 0, w.sends; i < len(sends); i++ {
			m := &sends[i]
			m.ctx, m.batch, m.work = traced, b, w
			if w.confirmedBefore(m) {
				m.Done(nil)
			} else {
				m.submit(&m.call)
			}
		}
	}
	return nil
}

// confirmedBefore reports whether the work only retries a revision, and this message of it has arrived already.
func (w *work) confirmedBefore(m *send) bool {
	return len(w.prior.Confirmed) > 0 && w.next.good() == w.prior.good() && !w.interrupted() && !w.forced() && !w.asked(Resync) &&
		slices.Contains(w.prior.Confirmed, m.fingerprint())
}

func (m *send) fingerprint() uint64 {
	hash := xxhash.New()
	_, _ = fmt.Fprintf(hash, "%q %q %s", m.sink.Name(), m.message.Subject, m.message.Data) // a hash takes any write
	return hash.Sum64()
}

// witness returns the work's key if its failure is evidence of an outage: not if it has failed before.
func (w *work) witness() string {
	if w.prior.Attempts > 0 && w.next.Seen == w.prior.Seen {
		return ""
	}
	return w.item.Key
}

func (m *send) submit(call *dependency.Call) {
	call.Work, call.Record, call.Background = m, m.work.witness(), m.batch.Background
	m.sink.dependency.Submit(call)
}

// Start implements dependency.Work.
func (m *send) Start(call *dependency.Call) error {
	switch {
	case !m.batch.Ticket.Held():
		return queue.ErrLapsed
	case queue.Closed(m.batch.queue.Hurry()):
		return errStopping
	}
	giveUp, err := m.sink.start(m.ctx, m.message, call)
	if giveUp != nil {
		m.giveUp.Store(giveUp)
	}
	return err
}

// Done implements dependency.Work.
func (m *send) Done(err error) {
	m.tries++
	switch {
	case err == nil:
	case errors.Is(err, ErrQueued):
		m.sink.queued.Store(time.Now().UnixMicro())
		err = nil
	case errors.Is(err, dependency.ErrTimeout):
		if giveUp, ok := m.giveUp.Load().(func()); ok {
			giveUp()
		}
	case tried(err) && !retry.IsPermanent(err) && m.tries < quickTries && m.work.witness() != "" && !m.sink.dependency.Down():
		time.AfterFunc(retry.Quick.Delay(m.tries), func() { m.submit(new(dependency.Call)) })
		return
	}
	if err != nil {
		m.err = &failure{dependency: m.sink.dependency, err: err}
	}
	if m.work.unanswered.Add(-1) == 0 {
		m.batch.Done(m.work.item)
	}
}

// tried reports whether err came from the dependency, rather than from our holding back.
func tried(err error) bool {
	return !errors.Is(err, dependency.ErrDown) && !errors.Is(err, errStopping) && !errors.Is(err, queue.ErrLapsed) &&
		!errors.Is(err, wire.ErrDisconnected)
}
