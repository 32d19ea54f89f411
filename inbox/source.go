package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
)

const (
	intakeSuffix = "-intake"
	ackWait      = 30 * time.Second
)

// Consume adds the messages of a JetStream stream, from its start, or only those on subjects if any are given.
// A message is acknowledged once it is stored, however far behind the handler is. The instances share
// the durable consumer inbox_{engine}_{inbox}_{stream}, which is created if it is missing. Call it once for a stream.
// While a subject can match nothing in the stream, the consumer waits and the engine is not ready.
func (in *Inbox[T]) Consume(stream string, subjects ...string) {
	w := in.worker
	// A queue of its own keeps storing while the handler's is full.
	l := w.engine.Queue(w.name + intakeSuffix)
	if l == nil {
		l = w.engine.NewQueue(queue.Config{Name: w.name + intakeSuffix, Handle: w.acceptBatch})
	}
	for _, source := range l.Sources() {
		if source.Stream == stream {
			w.engine.Reject("inbox %q consumes stream %q twice: give all subjects to one call", w.name, stream)
		}
	}
	in.checkMessages()
	consumer := component.Consumer{
		Engine: w.engine, Stream: stream, Name: component.Name(w.engine, "inbox", w.name+"_"+stream),
		Subjects: subjects, AckWait: ackWait, MaxAckPending: -1,
	}
	l.Consume(consumer.Source(func(m *intake.Message) (string, any) {
		a := w.receive(m.Subject, m.Header, m.Data)
		if a.Place != nil {
			return a.Place.Key, a // so that one key's events are stored in the stream's order
		}
		return a.key, a
	}))
}

// checkMessages declares that the inbox reads a broker's messages.
func (in *Inbox[T]) checkMessages() {
	in.worker.engine.Declaring()
	if in.undecodable != nil {
		in.worker.engine.Reject("inbox %q: %w", in.config.Name, in.undecodable)
		in.undecodable = nil // once is enough
	}
}

func (w *worker) acceptBatch(ctx context.Context, batch *queue.Batch) {
	var arrivals []*arrival
	for _, item := range batch.Items {
		for _, delivery := range item.Deliveries {
			if a, ok := delivery.Routed.(*arrival); ok {
				arrivals = append(arrivals, a)
			}
		}
		batch.Done(item)
	}
	batch.Commit(ctx, func([]*queue.Item) error { return w.accept(ctx, arrivals) })
}

// Subscribe adds the messages of a core NATS subject, shared among the instances of a queue group.
// Core NATS delivers a message once, so one is lost if no instance is connected when it is published, or if
// its instance dies before storing it. While the engine's streams cannot be written, messages wait in the
// connection's buffer for the subscription.
func (in *Inbox[T]) Subscribe(subject, queue string) {
	w := in.worker
	if subject == "" || queue == "" {
		w.engine.Reject("inbox %q needs a subject and a queue group to subscribe", w.name)
	}
	in.checkMessages()
	part := "subscription " + subject
	w.env.Health.Report(part, health.ErrStarting)
	w.engine.Go(func(stop, work context.Context) {
		conn := w.env.JS.Conn()
		var sub *nats.Subscription
		_ = w.env.Health.Persist(stop, part, func() (err error) { // fails only in a stop
			if sub == nil {
				if sub, err = conn.QueueSubscribeSync(subject, queue); err != nil {
					return err
				}
			}
			return conn.Flush()
		})
		if sub == nil {
			return
		}
		w.env.Health.Report(part, nil)
		// Both fail only on a subscription that is closed already.
		defer context.AfterFunc(stop, func() { _ = sub.Drain() })()
		defer func() { _ = sub.Unsubscribe() }()
		for arrivals := w.gather(work, sub); len(arrivals) > 0; arrivals = w.gather(work, sub) {
			if w.queue.Persist(work, func() error { return w.accept(work, arrivals) }) != nil {
				w.env.Log.Error("stopped before received events could be stored", "inbox", w.name, "lost", len(arrivals))
				return
			}
		}
	})
}

// gather waits for a message, and returns it with those behind it. It returns none once sub is drained.
func (w *worker) gather(ctx context.Context, sub *nats.Subscription) (arrivals []*arrival) {
	for size := 0; size < readBytes && len(arrivals) < 1000; {
		if waiting, _, _ := sub.Pending(); waiting <= 0 && len(arrivals) > 0 {
			break
		}
		m, err := sub.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) {
			dropped, _ := sub.Dropped()
			w.env.Log.Error("events arrived faster than they could be stored", "inbox", w.name, "lost", dropped)
			continue
		}
		if err != nil {
			break
		}
		arrivals, size = append(arrivals, w.receive(m.Subject, m.Header, m.Data)), size+len(m.Data)
	}
	return arrivals
}
