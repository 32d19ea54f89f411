// Package core is the runtime that entities, views and inboxes declare themselves to.
// It owns the program's streams, the heartbeat, readiness, and the start and drain of every queue.
package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
	"github.com/ratchet/ratchet/internal/wire"
)

// Config is ratchet.Config, which documents it.
type Config struct {
	Name     string
	Bucket   string
	Consumer string
	Markers  string
	Replicas int
	Logger   *slog.Logger
	Lease    time.Duration
	Settle   time.Duration
}

// Engine has no exported fields, so that ratchet.Engine, which is defined as it, shows none.
// Declare everything before Run, from one goroutine.
type Engine struct {
	config  Config
	env     queue.Env
	wire    *wire.Client
	notes   *notes.Store
	metrics *telemetry.Metrics

	streams      []*ownStream
	queues       []*queue.Queue
	types        []Type
	activities   []Activity
	gauges       []Gauge
	dependencies []*dependency.Dependency
	services     []func(stop, work context.Context)
	afterDrain   []func()
	extensions   []any
	follows      []string
	parts        map[string]func() []byte
	mistakes     []error
	checks       []func() error

	buckets sync.Map
	started atomic.Pointer[time.Time]
	stopped atomic.Bool
}

// New returns an engine. It does no I/O.
func New(js jetstream.JetStream, config Config) (*Engine, error) {
	switch {
	case js == nil:
		return nil, errors.New("ratchet: the JetStream is nil")
	case !store.ValidName(config.Name):
		return nil, fmt.Errorf("ratchet: Config.Name %q must be %s", config.Name, NameRule)
	case config.Replicas < 0 || config.Replicas > 5:
		return nil, errors.New("ratchet: Config.Replicas must be 0 to 5")
	case config.Lease < 0 || config.Lease > 0 && config.Lease < 100*time.Millisecond || config.Settle < 0:
		return nil, errors.New("ratchet: Config.Lease must be at least 100ms, and Config.Settle not negative")
	}
	config.Consumer = cmp.Or(config.Consumer, config.Name)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Lease = cmp.Or(config.Lease, 10*time.Second)
	config.Settle = cmp.Or(config.Settle, 15*time.Second)

	e := &Engine{config: config, wire: wire.New(js.Conn()), metrics: telemetry.New(config.Name)}
	e.env = queue.Env{JS: js, Budget: new(queue.Budget), Log: config.Logger, Health: health.NewBoard(config.Logger)}
	e.env.State = e.NewStream("state", jetstream.LimitsPolicy)
	e.env.Jobs = e.NewStream("jobs", jetstream.WorkQueuePolicy)
	e.env.Lease = lease.New(e.env.State, config.Lease)
	e.env.Tickets = queue.NewTickets(e.env.State, e.env.Lease)
	e.notes = notes.New(e.env.State)
	e.env.Health.Report(enginePart, health.ErrStarting)
	return e, nil
}

// NameRule says what store.ValidName accepts.
const NameRule = "1 to 64 letters, digits, '-' or '_'"

// Config returns the configuration with its defaults filled in.
func (e *Engine) Config() Config { return e.config }

// Env returns the connection, streams, lease, tickets, health and logger.
func (e *Engine) Env() queue.Env { return e.env }

// Wire returns the client for store.Bucket and other pipelined requests.
func (e *Engine) Wire() *wire.Client { return e.wire }

// Bucket returns a KV bucket, which remembers how it can be read.
func (e *Engine) Bucket(name string) *store.Stream {
	bucket, found := e.buckets.Load(name)
	if !found {
		bucket, _ = e.buckets.LoadOrStore(name, store.Bucket(e.env.JS, e.wire, name))
	}
	return bucket.(*store.Stream) //nolint:forcetypeassert // stored above
}

// Notes returns the store of waiting notes and dead letters.
func (e *Engine) Notes() *notes.Store { return e.notes }

// Declaring panics if it is too late to declare anything.
func (e *Engine) Declaring() {
	if e.started.Load() != nil {
		panic("ratchet: declare everything before Run")
	}
}

// Reject records a mistake in a declaration. Run and Attach return it.
func (e *Engine) Reject(format string, args ...any) {
	e.mistakes = append(e.mistakes, fmt.Errorf("ratchet: "+format, args...))
}

// Check has Run and Attach call check, for a mistake that shows only once everything is declared.
func (e *Engine) Check(check func() error) { e.checks = append(e.checks, check) }

// NewQueue declares a queue, which Run runs.
func (e *Engine) NewQueue(config queue.Config) *queue.Queue {
	l := queue.New(e.env, config)
	e.queues = append(e.queues, l)
	e.Go(l.Run)
	return l
}

// Queues returns the declared queues.
func (e *Engine) Queues() []*queue.Queue { return e.queues }

// Queue returns the queue of that name, or nil.
func (e *Engine) Queue(name string) *queue.Queue {
	if i := slices.IndexFunc(e.queues, func(l *queue.Queue) bool { return l.Name == name }); i >= 0 {
		return e.queues[i]
	}
	return nil
}

// NewDependency declares a dependency, whose health then shows in metrics and heartbeats.
func (e *Engine) NewDependency(name string, role dependency.Role) *dependency.Dependency {
	e.Declaring()
	if name == "" || slices.ContainsFunc(e.dependencies, func(n *dependency.Dependency) bool { return n.Name == name }) {
		e.Reject("the name %q of a sink, lookup or store must be unique and not empty", name)
	}
	n := dependency.New(name, role, e.env.Log)
	e.dependencies = append(e.dependencies, n)
	return n
}

// Dependencies returns the declared dependencies.
func (e *Engine) Dependencies() []*dependency.Dependency { return e.dependencies }

// Go has Run call service once the streams exist. It should wind down when stop ends, and must return when work does.
func (e *Engine) Go(service func(stop, work context.Context)) {
	e.Declaring()
	e.services = append(e.services, service)
}

// AfterDrain has Run call cleanUp once all services have returned.
func (e *Engine) AfterDrain(cleanUp func()) { e.afterDrain = append(e.afterDrain, cleanUp) }

// Type is a declared entity, view or inbox.
type Type struct {
	Name string
	// Kind is "entity", "view" or "inbox".
	Kind  string
	Queue *queue.Queue
	// Explain, if set, describes what is stored for an ID, without its personal data. It needs only Attach.
	Explain func(ctx context.Context, id string) (Explanation, error)
	// Events is set for an inbox.
	Events Events
}

// Explanation is the state of a view's model or an inbox's event.
type Explanation struct {
	// State is a word or two, such as "live", "sleeping" or "done". It is empty when nothing is stored.
	State string
	Facts []Fact
}

// Fact is one line of an Explanation.
type Fact struct{ Name, Value string }

// Declare makes a type known to ops, and returns its counters.
func (e *Engine) Declare(t Type) *telemetry.Type {
	e.Declaring()
	if !store.ValidName(t.Name) {
		e.Reject("the %s name %q must be %s", t.Kind, t.Name, NameRule)
	} else if i := slices.IndexFunc(e.types, func(other Type) bool { return other.Name == t.Name }); i >= 0 {
		e.Reject("the %s name %q is already that of another %s", t.Kind, t.Name, e.types[i].Kind)
	}
	e.types = append(e.types, t)
	return e.metrics.Type(t.Name)
}

// Types returns what was declared.
func (e *Engine) Types() []Type { return e.types }

// Extension returns the engine's one value of type T. If there is none yet, create makes it, unless it is nil.
func Extension[T any](e *Engine, create func(*Engine) T) (value T) {
	for _, extension := range e.extensions {
		if found, ok := extension.(T); ok {
			return found
		}
	}
	if create != nil {
		value = create(e)
		e.extensions = append(e.extensions, value)
	}
	return value
}

// Mistakes returns the mistakes in the declarations. Queues are named after types, so they come second.
func (e *Engine) Mistakes() error {
	if len(e.mistakes) > 0 {
		return errors.Join(e.mistakes...)
	}
	for _, check := range e.checks {
		if err := check(); err != nil {
			return fmt.Errorf("ratchet: %w", err)
		}
	}
	for _, l := range e.queues {
		if e.Queue(l.Name) != l {
			return fmt.Errorf("ratchet: the name %q is taken: rename the view or inbox", l.Name)
		}
	}
	return nil
}
