package ratchet

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/store"
)

// Config describes one program. All of its instances use the same.
type Config struct {
	// Name names the program's own streams, so that two programs can share an account.
	// It is required: 1 to 64 letters, digits, '-' or '_'.
	Name string
	// Bucket is the KV bucket that entities come from. A PostgreSQL source makes and fills it; without one, the
	// engine does neither. Any history will do; above 1, a record whose newest revision is malformed can still be
	// built from an earlier one.
	// A program with only views and inboxes leaves it empty.
	Bucket string
	// Consumer is the durable consumer on Bucket, by default Name. One that another
	// program configured is taken over, and every record is then sent again.
	Consumer string
	// Markers, if set, is a KV bucket in which {entity name}.{id} is kept at "1" while the
	// sinks hold the record and at "!del" once it is removed. Markers already there count.
	Markers string
	// Replicas is for the program's own streams. The default is as many as its
	// sources have, or, for a program without any, 3 in a cluster.
	Replicas int
	// Logger defaults to slog.Default. Logs hold keys and reasons, never values.
	Logger *slog.Logger
	// Lease is how long an instance may be silent before the others take its work over. The default is 10 s.
	// The consumer's ack wait is three times as long.
	Lease time.Duration
	// Settle is how long a send that failed, or was only queued, may take to be applied. Another that follows
	// such a one within twice this time is repeated after this time, so that it lands last. The default is 15 s.
	Settle time.Duration
}

// Engine runs the entities, views and inboxes of one program. Their names must differ.
// Declare them all from one goroutine, before Run: a later declaration panics.
// Metrics and traces go to OpenTelemetry's global providers.
type Engine struct{ engineHandle }

type engineHandle = core.Handle

// New returns an engine on js. It does no I/O.
// Connect with nats.MaxReconnects(-1): by default the client gives up after 60 tries, and Run with it.
func New(js jetstream.JetStream, config Config) (*Engine, error) {
	engine, err := core.New(js, core.Config(config))
	if err != nil {
		return nil, err
	}
	return &Engine{engine.Handle()}, nil
}

// Run works until ctx ends, then finishes or stores what it holds, within 27 s, and returns nil.
// While NATS, a bucket or a stream is missing, what needs it waits, and Ready says so.
// It returns an error only for a
// mistake in a declaration, or when the connection is closed for good. An engine runs once.
func (e *Engine) Run(ctx context.Context) error { return core.Of(e).Run(ctx) }

// Config returns the engine's configuration, with its defaults filled in.
func (e *Engine) Config() Config { return Config(core.Of(e).Config()) }

// Read returns the newest value of a key in a KV bucket, [ErrDeleted] if that is a delete, or [ErrNotFound].
// It sees every write that was acknowledged before the call, where a KV client's Get may be answered by a replica or
// a mirror that lags. Use it in a handler that decides on what it reads.
func (e *Engine) Read(ctx context.Context, bucket, key string) ([]byte, error) {
	if !store.ValidName(bucket) || !store.ValidKey(key) {
		return nil, Permanent(errors.New("ratchet: that is no valid bucket and key"))
	}
	switch entries, err := core.Of(e).Bucket(bucket).GetFresh(ctx, key); {
	case err != nil:
		return nil, err
	case entries[0].Seq == 0:
		return nil, ErrNotFound
	case entries[0].Deleted:
		return nil, ErrDeleted
	default:
		return entries[0].Data, nil
	}
}

// Ready returns nil while the engine can work, or else why it cannot.
// A sink that is down leaves it ready: another instance would do no better.
func (e *Engine) Ready() error { return core.Of(e).Ready() }
