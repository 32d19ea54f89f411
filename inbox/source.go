package inbox

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/component"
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
