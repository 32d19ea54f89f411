package ratchet

import (
	"context"
	"fmt"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
)

var (
	// ErrDead is wrapped, with the reason, by an [Engine.Await] whose record is a dead letter.
	ErrDead = entity.ErrDead
	// ErrWaiting is wrapped, with the cause, by an [Engine.Await] whose record waits for a parent or a lookup,
	// or whose Build fails.
	ErrWaiting = entity.ErrWaiting
)

// Await returns once the sinks hold a revision of a key in Config.Bucket, or a newer one. No sinks means all.
// An OpenSearch index then has it in searches too. A delete's revision is held once the record is removed.
//
// It fails at once with [ErrDead] or [ErrWaiting]. While a sink, NATS or the service is down it goes on until ctx ends,
// and then says what it was waiting for.
//
// The engine needs the program's declarations, but need not run. Concurrent calls share their reads.
func (e *Engine) Await(ctx context.Context, key string, revision uint64, sinks ...*Sink) error {
	syncer := entity.Declared(core.Of(e))
	if syncer == nil {
		return fmt.Errorf("ratchet: cannot await %s: the engine has no entities", key)
	}
	awaited := make([]*entity.Sink, len(sinks))
	for i, sink := range sinks {
		if sink == nil {
			return fmt.Errorf("ratchet: cannot await %s: a sink is nil", key)
		}
		awaited[i] = entity.SinkOf(sink)
	}
	if err := syncer.Await(ctx, key, revision, awaited); err != nil {
		return fmt.Errorf("ratchet: await %s: %w", key, err)
	}
	return nil
}
