// Package inbox stores events at once and works on them later, in durable steps.
//
// An event comes from [Inbox.Add], a JetStream consumer ([Inbox.Consume]), a core NATS subscription
// ([Inbox.Subscribe]) or a synced entity ([Inbox.Send]). Its ID is worked on once, by one instance at a time.
// The handler is a plain function that is called again after each failure, sleep or crash. What it wraps in
// [Step] or [Run.Do] is not repeated once it has finished. It can sleep, [Wait] for a signal, run steps in
// [Run.Parallel], and [Run.Catch] a failure or a cancel to undo its work. [Simulate] tests it without a server.
package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// Config declares an inbox. Name, ID and Handle are required. Events are stored as JSON, so a T that would not come
// back exactly, such as one with unexported fields, is refused: by Run, or with a Decode of your own, by Add and Send.
type Config[T any] struct {
	// Name is 1 to 64 letters, digits, '-' or '_', and unique among the engine's entities, views and inboxes.
	// Changing it strands the stored events.
	Name string
	// ID names an event in 1 to 160 bytes. An event whose ID is known is dropped. IDs appear in logs and
	// outlive their events, so they should hold no personal data.
	ID func(event T) string
	// Handle works on an event. It returns nil when the event is done, a ratchet.Permanent error to make it a
	// dead letter, and any other error to be called again after a delay that doubles from 0.5 s to 30 s.
	// An error's text is logged and stored, so it should hold no personal data. A panic is a permanent error.
	Handle func(ctx context.Context, run *Run, event T) error

	// Order, if set, makes events with the same key run one at a time across all instances, lowest version first
	// among those that are stored. An event keeps its turn through retries and sleeps, until it is done or dead.
	// An event with an empty key waits for no other.
	Order func(event T) (key string, version int64)
	// Decode reads a message from Consume or Subscribe. An error makes the message a dead letter.
	// The default is ratchet.Decode, which reads JSON and msgpack.
	Decode func(data []byte, into *T) error

	// Concurrency is how many calls of Handle may run at once in one instance. The default is 512.
	// An event that sleeps or waits for a retry takes no place.
	Concurrency int
	// Rate is how many calls of Handle may start each second in one instance. The default is no limit.
	Rate float64
	// Timeout ends the context of one call of Handle. The default is one minute. A handler that ignores
	// its context keeps its event and its place until it returns.
	Timeout time.Duration
	// MaxFailures makes an event a dead letter once it has failed this often with no step finishing in between.
	// The default is to keep trying.
	MaxFailures int
	// Retention is how long, at least, the ID of a finished event stays known. The default is seven days.
	Retention time.Duration
}

// Inbox holds events of type T. Call Consume and Subscribe before the engine runs. The other methods are safe for
// concurrent use. Add, Signal, Cancel, Get and Await also work in a process that never runs the engine: declare the
// inbox there with the same Name, ID and Order. It needs no Handle.
type Inbox[T any] struct {
	config Config[T]
	worker *worker
	// sink is nil on an engine without synced entities.
	sink *entity.Sink
	// undecodable is why the default Decode cannot read a T.
	undecodable error
}

// New declares an inbox on e, whose Run then works on the events. Run also reports any mistake in cfg.
func New[T any](e *ratchet.Engine, cfg Config[T]) *Inbox[T] {
	engine := core.Of(e)
	if cfg.ID == nil || cfg.Handle == nil {
		engine.Reject("inbox %q needs an ID function and a Handle function", cfg.Name)
	}
	if cfg.Concurrency < 0 || !(cfg.Rate >= 0) || cfg.Timeout < 0 || cfg.MaxFailures < 0 || cfg.Retention < 0 {
		engine.Reject("inbox %q has a negative limit", cfg.Name)
	}
	in := &Inbox[T]{config: cfg}
	if cfg.Decode == nil {
		in.config.Decode = ratchet.Decode[T]
		if err := lossless.Check(reflect.TypeFor[T]()); err != nil {
			engine.Reject("inbox %q: %w", cfg.Name, err)
		} else {
			in.undecodable = flat.Check[T]()
		}
	}
	if engine.Config().Bucket != "" && !component.Taken(engine, cfg.Name) {
		in.sink = entity.Of(engine).NewSink("inbox "+cfg.Name, in.deliver)
	}
	in.worker = newWorker(engine, cfg.Name, in, cfg.limits())
	return in
}

func (cfg *Config[T]) limits() limits {
	return limits{
		concurrency: cmp.Or(max(cfg.Concurrency, 0), 512),
		rate:        cfg.Rate,
		timeout:     cmp.Or(cfg.Timeout, time.Minute),
		maxFailures: cfg.MaxFailures,
		retention:   cmp.Or(cfg.Retention, 7*24*time.Hour),
	}
}

// Add stores events and returns, without waiting for the handler. Concurrent calls share their round trips.
// The engine need not run, here or anywhere.
//
// If an event has no ID or is over three quarters of the server's max_payload, Add stores none and returns a
// permanent error. After any other error some may be stored, and adding them all again is safe.
func (in *Inbox[T]) Add(ctx context.Context, events ...T) error {
	arrivals := make([]*arrival, len(events))
	for i, event := range events {
		var err error
		if arrivals[i], err = in.encode(event); err != nil {
			return in.worker.failed(err)
		}
	}
	return in.worker.failed(in.worker.add(ctx, arrivals))
}

// typed is the part of an inbox that knows T.
type typed interface {
	parse(message []byte) (*arrival, error)
	call(ctx context.Context, run *Run, rec *record) error
}

func (in *Inbox[T]) encode(event T) (_ *arrival, err error) {
	defer retry.Recover(&err)
	data, err := lossless.Marshal(event)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	return in.arrive(event, record{data: data})
}

func (in *Inbox[T]) parse(message []byte) (_ *arrival, err error) {
	defer retry.Recover(&err)
	var event T
	if err := in.config.Decode(message, &event); err != nil {
		return nil, err
	}
	return in.arrive(event, record{Message: true, data: message})
}

func (in *Inbox[T]) arrive(event T, rec record) (*arrival, error) {
	if in.config.ID == nil {
		return nil, retry.Permanent(errors.New("the inbox has no ID function"))
	}
	if in.config.Order != nil {
		rec.Place = newPlace(in.config.Order(event))
	}
	return in.worker.admit(in.config.ID(event), rec)
}

func (in *Inbox[T]) call(ctx context.Context, run *Run, rec *record) error {
	return in.config.call(ctx, run, rec)
}

func (cfg *Config[T]) call(ctx context.Context, run *Run, rec *record) (err error) {
	defer retry.Recover(&err)
	var event T
	if rec.Message {
		if err := cfg.Decode(rec.data, &event); err != nil {
			return retry.Permanent(err)
		}
	} else if err := lossless.Unmarshal(rec.data, &event); err != nil {
		return retry.Permanent(fmt.Errorf("the stored event no longer fits the type %T: %w", event, err))
	}
	return cfg.Handle(ctx, run, event)
}
