package core

import (
	"context"
	"time"
)

// Events is what an operator can do with an inbox's events. It needs only Attach.
type Events interface {
	// List visits the events that were last written after a sequence, in that order.
	List(ctx context.Context, after uint64, visit func(Event) (more bool)) error
	// Check returns ratchet.ErrNotFound for an ID that is not known.
	Check(ctx context.Context, id string) error
	// Signal takes the value as JSON.
	Signal(ctx context.Context, id, name string, value []byte) error
	Cancel(ctx context.Context, id string) error
	// TryNow ends the delay before an event's next try. It fails for an event that has none.
	TryNow(ctx context.Context, id string) error
}

// Event is an inbox's event without its data.
type Event struct {
	ID, State string
	Seq       uint64
	// At names the steps at which it waits, until Until at the latest.
	At           []string
	Added, Until time.Time
}
