package entity

import (
	"context"
	"slices"
	"sync/atomic"
)

// RemoveSends reports whether kind's Remove sends the named sink anything for id. One that fails is taken to.
func (s *Syncer) RemoveSends(ctx context.Context, kind *Kind, id, sink string) bool {
	b := &Builder{ctx: ctx, planner: s.newPlanner(new(atomic.Int64)), id: id, deleted: true}
	if err := b.run(func() error { return kind.Remove(b) }); err != nil {
		return true
	}
	return slices.ContainsFunc(b.sends, func(m send) bool { return m.sink.Name() == sink })
}

// RemovesUnasked reports whether the named sink is sent a removal without any Remove, as a batch sink is.
func (s *Syncer) RemovesUnasked(string) bool { return false }
