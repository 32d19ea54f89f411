package ratchet

import (
	"context"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/flat"
)

// Entity declares a type of record in Config.Bucket.
type Entity[T any] struct {
	// Name is the type's name in markers, logs, metrics and commands: 1 to 64 letters, digits, '-' or '_'.
	Name string
	// Prefix is what the type's keys start with, ending in a dot. The rest of a key is the record's ID.
	Prefix string
	// Decode reads a value. The default is [Decode]. An error other than [ErrDeleted] makes the revision
	// malformed: it becomes a dead letter, and the last good revision stays live.
	Decode func(value []byte, into *T) error
	// Build says what to send for a record. It may run many times for one revision, so it must have no
	// effect but on b, and must not change the record's slices or maps. A [Permanent] error or a panic makes
	// the revision malformed; any other error is retried. Request other services through a [Lookup].
	Build func(ctx context.Context, b *Builder, record T) error
	// Remove says what to send to take b.ID() out of the sinks: when the record is deleted,
	// or has to wait for a parent or a lookup.
	Remove func(b *Builder) error
}

// Sync keeps the sinks in step with a type of record. Run returns any mistake in the declaration.
func Sync[T any](e *Engine, declared Entity[T]) {
	entity.Of(core.Of(e)).Add(declared.kind(e, nil))
}

func (d Entity[T]) kind(e *Engine, share func(T) (string, error)) *entity.Kind {
	if d.Build == nil || d.Remove == nil {
		core.Of(e).Reject("entity %s needs both Build and Remove", d.Name)
	}
	if d.Decode == nil {
		d.Decode = Decode[T]
		if err := flat.Check[T](); err != nil {
			core.Of(e).Reject("entity %s: %w", d.Name, err)
		}
	}
	return &entity.Kind{
		Name: d.Name, Prefix: d.Prefix,
		Decode: func(value []byte) (entity.Record, error) {
			r := &record[T]{build: d.Build, share: share}
			return r, d.Decode(value, &r.value)
		},
		Remove: func(b *entity.Builder) error { return d.Remove((*Builder)(b)) },
	}
}

type record[T any] struct {
	value T
	build func(context.Context, *Builder, T) error
	share func(T) (string, error)
}

func (r *record[T]) Build(ctx context.Context, b *entity.Builder) error {
	return r.build(ctx, (*Builder)(b), r.value)
}

func (r *record[T]) Shared() (string, error) { return r.share(r.value) }

// Builder collects what one call of Build or Remove sends. Nothing goes out unless the call returns nil.
type Builder entity.Builder

// ID returns the record's ID: its key without the entity's Prefix.
func (b *Builder) ID() string { return (*entity.Builder)(b).ID() }

// Deleted reports, in Remove, whether the record was deleted. If not, it only has to wait, and may come back.
func (b *Builder) Deleted() bool { return (*entity.Builder)(b).Deleted() }

// Created reports whether the record is new to the sinks, or was removed from them.
// It stays true until every sink has confirmed the record.
func (b *Builder) Created() bool { return (*entity.Builder)(b).Created() }

// Incarnation tells one creation of a record from the next. While Created is true, it is the same on every try,
// and differs once the record has been removed and comes back. It is 0 the first time.
func (b *Builder) Incarnation() uint64 { return (*entity.Builder)(b).Incarnation() }

// Send adds a message. A record's messages go out side by side, and may be sent again after a crash,
// so each must be safe to repeat. One that NATS is too small for makes the revision malformed.
func (b *Builder) Send(to *Sink, m Message) {
	(*entity.Builder)(b).Send((*entity.Sink)(to), entity.Message(m))
}

// Warn logs a line with the record's key when the record is sent. The arguments are those of slog.Warn.
func (b *Builder) Warn(msg string, args ...any) { (*entity.Builder)(b).Warn(msg, args...) }
