// Package view keeps read models in step with a stream of events. Each field of a model carries the version of
// the event that set it, so any order and any duplication of the same events gives the same model.
//
// A model is a struct of [Field] and [Map] values. Declare it with [New], give each event type a pure function with
// [OnCreate], [OnUpdate] or [OnDelete], run the engine, and read with [View.Get] and [View.List].
// Models are kept in NATS KV, or in PostgreSQL or MongoDB with the subpackages.
package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/telemetry"
	"github.com/ratchet/ratchet/view/natskv"
	"github.com/ratchet/ratchet/view/storage"
)

const defaultMaxModelBytes = 1 << 20

// Config describes a view.
type Config struct {
	// Name appears in logs, metrics and commands. Required: 1 to 64 letters, digits, '-' or '_'.
	// The engine's entities, views and inboxes all need different names.
	Name string

	// Stream is the JetStream stream of the events. The view reads it from the start, through a durable consumer
	// named view_{engine}_{view} that all instances share. Leave it empty to use only Apply.
	Stream string
	// Subjects narrows the stream to these subjects, which may have wildcards. Default: all of it.
	// While one can match nothing in the stream, the view waits and the engine is not ready.
	Subjects []string
	// Envelope reads events that have another form than the JSON of [Event]. It must be pure. The text of its
	// error becomes a dead letter's reason, so put no data in it. To skip a message, return an event of a type
	// that has no handler.
	Envelope func(Message) (RawEvent, error)

	// Store keeps the models. Each view needs its own. Default: the NATS KV bucket view_{engine}_{view},
	// with as many replicas as the stream.
	Store storage.Store
	// MaxModelBytes bounds a stored model's JSON. An event that would pass it, or the store's own limit,
	// becomes a dead letter. Default: 1 MiB.
	MaxModelBytes int

	// OnConflict, if set, is told of each conflict, which is also logged and counted. It may be called from
	// several goroutines, and again for a duplicate. A conflict is not seen if a newer event came between the two.
	OnConflict func(Conflict)
}

// View keeps the models of type M. Once declared, it is safe for concurrent use.
type View[M any] struct {
	config   Config
	engine   *core.Engine
	store    storage.Store
	cache    *cache
	schema   schema[M]
	handlers map[string]handler
	creates  bool
	unknown  unknownTypes
	hook     Hook[M]
	log      *slog.Logger
	counts   *telemetry.Type
	queue    *queue.Queue
	// running says that the engine runs, so that Apply can keep the view's notes up to date too.
	running atomic.Bool
	// modelBytes is the mean size of the models in the last write.
	modelBytes atomic.Int64
	// err holds the mistakes in the declaration.
	err error
}

// New declares a view of the model M, a struct whose fields are all [Field] or [Map] values. A field is stored
// under its json tag, or else its name. Fields may be added and removed at any time.
//
// New does no I/O. A mistake in the declaration is returned by the engine's Run and by the view's methods.
// The engine may be nil for a view that has a Store and no Stream, which then needs no NATS and logs to slog.Default.
func New[M any](engine *ratchet.Engine, config Config) *View[M] {
	config.MaxModelBytes = cmp.Or(config.MaxModelBytes, defaultMaxModelBytes)
	v := &View[M]{config: config, store: config.Store, handlers: map[string]handler{}}
	if engine != nil {
		v.engine = core.Of(engine)
	}
	var err error
	v.schema, err = newSchema[M]()
	if err != nil {
		v.fail(err)
	}
	if config.MaxModelBytes < 0 {
		v.fail(errors.New("MaxModelBytes is negative"))
	}
	if config.Stream == "" && (len(config.Subjects) > 0 || config.Envelope != nil) {
		v.fail(errors.New("Config.Subjects and Config.Envelope need a Config.Stream"))
	}
	if _, kv := config.Store.(*natskv.Store); kv || config.Store == nil {
		v.cache = new(cache)
	}
	if engine == nil {
		if config.Store == nil || config.Stream != "" || config.Name == "" {
			v.fail(errors.New("without an engine, a view needs a Name, a Store and no Stream"))
		}
		v.log, v.counts = slog.Default().With("view", config.Name), telemetry.New("").Type(config.Name)
		return v
	}
	v.log = v.engine.Config().Logger.With("view", config.Name)
	if v.store == nil {
		v.store = natskv.New(v.engine.Env().JS, natskv.Config{Bucket: v.ownName(), Replicas: v.engine.Config().Replicas, ReplicasOf: config.Stream})
	}
	declared := core.Type{Name: config.Name, Kind: "view", Explain: v.explain}
	if !component.Taken(v.engine, config.Name) {
		declared.Queue = newWorker(v).queue
	}
	if config.Stream != "" {
		v.engine.AddActivity(v.rebuildActivity())
	}
	v.engine.Go(func(stop, _ context.Context) {
		v.running.Store(true)
		defer v.running.Store(false)
		v.sweepWaiting(stop)
	})
	v.engine.AfterDrain(v.cache.release)
	v.counts = v.engine.Declare(declared)
	v.engine.Check(v.checkHandlers)
	return v
}

// ownName names the view's consumer and its default bucket.
func (v *View[M]) ownName() string { return component.Name(v.engine, "view", v.config.Name) }

// declaring panics once the engine runs.
func (v *View[M]) declaring() {
	if v.engine != nil {
		v.engine.Declaring()
	}
}

func (v *View[M]) fail(err error) {
	err = fmt.Errorf("view %s: %w", v.config.Name, err)
	v.err = errors.Join(v.err, err)
	if v.engine != nil {
		v.engine.Reject("%w", err)
	}
}

// count counts the events of a written target, but for the rejected ones.
func (v *View[M]) count(t *target) {
	for _, c := range t.changes {
		switch {
		case c.rejected != nil:
		case !c.applied:
			v.counts.Count(telemetry.Superseded, 1)
		case c.kind == update && t.waiting:
			v.counts.Count(telemetry.Waiting, 1)
		default:
			v.counts.Count(telemetry.Applied, 1)
		}
	}
}
