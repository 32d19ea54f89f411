package ratchet

import (
	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/entity"
)

// Builder collects what one call of Build or Remove sends. Nothing goes out unless the call returns nil.
type Builder struct{ builderHandle }

type builderHandle = entity.BuilderHandle

// ID returns the record's ID: its key without the entity's Prefix.
func (b *Builder) ID() string { return entity.BuilderOf(b).ID() }

// Deleted reports, in Remove, whether the record was deleted. If not, it only has to wait, and may come back.
func (b *Builder) Deleted() bool { return entity.BuilderOf(b).Deleted() }

// Created reports whether the record is new to the sinks, or was removed from them.
// It stays true until every sink has confirmed the record.
func (b *Builder) Created() bool { return entity.BuilderOf(b).Created() }

// Incarnation tells one creation of a record from the next. While Created is true, it is the same on every try,
// and it is higher once the record has been removed and comes back. It is 0 the first time, unless the engine
// has forgotten some deleted records, and has no marker to tell that this is none of them.
func (b *Builder) Incarnation() uint64 { return entity.BuilderOf(b).Incarnation() }

// Send adds a message. A record's messages go out side by side, and may be sent again after a crash,
// so each must be safe to repeat. One that NATS is too small for makes the revision malformed.
func (b *Builder) Send(to *Sink, m Message) {
	var sink *entity.Sink
	if to != nil {
		sink = entity.SinkOf(to)
	}
	entity.BuilderOf(b).CheckRemovable(sink)
	entity.BuilderOf(b).Send(sink, deliver.Message(m))
}

// Warn logs a line with the record's key when the record is sent. The arguments are those of slog.Warn.
func (b *Builder) Warn(msg string, args ...any) { entity.BuilderOf(b).Warn(msg, args...) }
