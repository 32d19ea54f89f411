package ratchet

import (
	"context"

	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
)

// Lookup asks another service for a value that records need, such as the new form of an ID.
type Lookup struct {
	engine *core.Engine
	lookup *entity.Lookup
}

// NewLookup declares a lookup. Its name is 1 to 64 letters, digits, '-' or '_'.
//
// find returns the value; [ErrNotFound] if there is none yet; a [Permanent] error if there never can be; or
// any other error, which is retried. It is called once for a key however many records need it, no faster
// than it answers, and its context ends after 5 s without an answer. A value is kept for 5 minutes. A missing
// key is asked for again, at intervals that grow from 1 s to 5 minutes. Keys appear in logs and commands.
func NewLookup(e *Engine, name string, find func(ctx context.Context, key string) (string, error)) *Lookup {
	return &Lookup{core.Of(e), entity.Of(core.Of(e)).NewLookup(name, find)}
}

// Get returns the value of key. If it returns an error, return that from Build: the record
// then waits for the value, is tried again, or, for a permanent error, is malformed.
func (l *Lookup) Get(b *Builder, key string) (string, error) {
	return entity.BuilderOf(b).Lookup(l.lookup, key, false)
}

// Optional is Get for a value that the record can go without. It returns "" while there is none,
// and the record is built again once there is. It returns an error only when the answer is unknown.
func (l *Lookup) Optional(b *Builder, key string) (string, error) {
	return entity.BuilderOf(b).Lookup(l.lookup, key, true)
}

// Changed says that key has another value now, or none. Every instance asks again, and within seconds builds the records
// that used it. It returns once that is stored, and works in a process that does not run the engine.
// Finding those records takes a walk through the stored states, which calls within a second of each other share.
// Without it, they follow at the audit's next pass.
func (l *Lookup) Changed(ctx context.Context, key string) error {
	l.lookup.Forget(key)
	if auditor := audit.Declared(l.engine); auditor != nil {
		return auditor.KeyChanged(ctx, l.lookup.Hash(key))
	}
	return nil
}
