package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// Send adds an event from the Build or Remove of a synced entity on the same engine. The event is stored before
// the record counts as sent, so no crash loses it, and the record does not wait for the handler. It is stored
// side by side with the record's other messages, so it runs even if another sink refuses the record.
//
// Build may run more than once for a change, so derive the event's ID from the record: see the example.
// Send fails as Add does on an event that cannot be stored. That fails the build, even if the error is dropped.
func (in *Inbox[T]) Send(b *ratchet.Builder, event T) error {
	a, err := in.encode(event)
	if in.sink == nil {
		err = retry.Permanent(errOtherEngine)
	}
	if err != nil {
		return entity.BuilderOf(b).Fail(fmt.Errorf("inbox %s: %w", in.config.Name, err))
	}
	entity.BuilderOf(b).Send(in.sink, deliver.Message{Subject: in.config.Name, Data: a.data})
	return nil
}

var errOtherEngine = errors.New("it is declared on another engine than the entity")

// deliver is the other end of Send.
func (in *Inbox[T]) deliver(ctx context.Context, m deliver.Message) error {
	var event T
	if err := lossless.Unmarshal(m.Data, &event); err != nil {
		return err
	}
	return in.Add(ctx, event)
}
