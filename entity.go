package ratchet

import (
	"context"

	"github.com/ratchet/ratchet/internal/audit"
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
	// effect but on b, must give the same bytes each time, and must not change the record's slices or maps.
	// A [Permanent] error or a panic makes the revision malformed; any other error is retried.
	// Ask other services through a [Lookup]. A call that takes over a second is given up, and made again
	// apart from the other records, with 30 s. A type that only serves others needs no Build.
	Build func(ctx context.Context, b *Builder, record T) error
	// Remove says what to send to take b.ID() out of the sinks: when the record is deleted,
	// or has to wait for a parent or a lookup. A type that sends only to batch sinks needs none.
	Remove func(b *Builder) error
	// Observe, if set, is told how each record gets on, for a log line or a metric of your own. It must not block.
	Observe func(ctx context.Context, event Event)
}

// Event is what Entity.Observe is told.
type Event struct {
	Stage Stage
	// Key is the record's key in the bucket.
	Key, ID string
	// Removed says that the record is being taken out of the sinks.
	Removed bool
	// Cause is what it waits for, as commands show it.
	Cause string
}

// Stage is how far a record has come.
type Stage int

// The stages.
const (
	// Started says that a revision is taken up, or that the record is about to be sent for another reason.
	Started = Stage(entity.Started)
	// Waiting says that it lacks a parent or a lookup's value.
	Waiting = Stage(entity.Waiting)
	// Confirmed says that the last of its sinks has it.
	Confirmed = Stage(entity.Confirmed)
)

// Sync keeps the sinks in step with a type of record. Run returns any mistake in the declaration.
func Sync[T any](e *Engine, declared Entity[T]) {
	if declared.Build == nil {
		core.Of(e).Reject("entity %s needs a Build, since no other type can use it", declared.Name)
	}
	declare(e, declared.kind(e, nil))
}

func declare(e *Engine, kind *entity.Kind) {
	entity.Of(core.Of(e)).Add(kind)
	audit.Of(core.Of(e))
}

func (d Entity[T]) kind(e *Engine, share func(T) (string, error)) *entity.Kind {
	var unfilled func([]string) []string
	if d.Decode == nil {
		d.Decode, unfilled = Decode[T], flat.Unfilled[T]
		if err := flat.Check[T](); err != nil {
			core.Of(e).Reject("entity %s: %w", d.Name, err)
		}
	}
	kind := &entity.Kind{Name: d.Name, Prefix: d.Prefix, Unfilled: unfilled, Decode: func(value []byte) (entity.Record, error) {
		r := &record[T]{build: d.Build, share: share}
		return r, d.Decode(value, &r.value)
	}}
	if d.Remove != nil {
		kind.Remove = func(b *entity.Builder) error { return d.Remove(&Builder{b.Handle()}) }
	}
	if d.Observe != nil {
		kind.Observe = func(ctx context.Context, e entity.Event) {
			d.Observe(ctx, Event{Stage(e.Stage), e.Key, e.ID, e.Removed, e.Cause})
		}
	}
	return kind
}

type record[T any] struct {
	value T
	build func(context.Context, *Builder, T) error
	share func(T) (string, error)
}

func (r *record[T]) Build(ctx context.Context, b *entity.Builder) error {
	if r.build == nil {
		return nil
	}
	return r.build(ctx, &Builder{b.Handle()}, r.value)
}

func (r *record[T]) Shared() (string, error) { return r.share(r.value) }
