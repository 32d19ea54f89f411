package ratchet

import (
	"context"
	"fmt"
	"math"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/entity"
)

// Message is one write to a sink. For a sink that is not NATS, Subject means whatever you like.
type Message struct {
	Subject string
	Data    []byte
}

// Sink is a service or store that records are sent to. Each goes at its own pace: the engine keeps as much in flight as
// it answers promptly, and stores what it cannot take yet in a backlog of its own. Removals, revocations and fresh
// changes overtake that backlog.
type Sink struct{ sinkHandle }

type sinkHandle = entity.SinkHandle

// NewSink declares a sink that takes one message a call. send is called from many goroutines, and its context ends after
// 30 s without an answer. It returns nil once the message is applied, [ErrQueued] if it is only stored,
// a [Permanent] error to make the record a dead letter, or any other error to have it tried again.
// After any other error the message may still be applied, for all the engine knows: see Config.Settle.
func NewSink(e *Engine, name string, send func(ctx context.Context, m Message) error) *Sink {
	return &Sink{syncerFor(e, name, send != nil).NewSink(name, func(ctx context.Context, m deliver.Message) error {
		return send(ctx, Message(m))
	}).Handle()}
}

// NewRequestSink declares a sink that answers NATS requests. confirm judges the first reply as send
// does for [NewSink], and must not block. No responders, and 5 s of silence, are failures.
func NewRequestSink(e *Engine, name string, confirm func(reply []byte) error) *Sink {
	return &Sink{syncerFor(e, name, confirm != nil).NewRequestSink(name, confirm).Handle()}
}

// NewPublishSink declares a sink whose subscribers never reply. A message counts as queued once
// the NATS server has it, so one that no subscriber takes is lost.
func NewPublishSink(e *Engine, name string) *Sink {
	return &Sink{entity.Of(core.Of(e)).NewPublishSink(name).Handle()}
}

// Change is one record's newest state, for a batch sink.
type Change struct {
	// Type is the entity's name, and ID the record's.
	Type, ID string
	// Version rises with every send of the record. It is above 0 and below 2^63.
	Version uint64
	// Removed says to take the record out of the store, which may not have it.
	Removed bool
	// Messages are what Build sent to this sink or, for a removal, what Remove did, which may be nothing.
	Messages []Message
}

// NewBatchSink declares a sink that takes whole changes, many to a call. It is sent a removal when a record goes, or
// when Build no longer sends it anything, and is not sent a change that it is known to hold.
//
// A batch is what has queued up, with at most one change for a record: up to 1,000 changes and 4 MiB, and fewer while the
// sink is slow. A few calls run at once, and the context of each ends after 30 s. send returns nil if all changes were
// applied, and otherwise a result for each, as for [NewSink] or from [VersionConflict].
func NewBatchSink(e *Engine, name string, send func(ctx context.Context, changes []Change) []error) *Sink {
	return &Sink{syncerFor(e, name, send != nil).NewBatchSink(name, func(ctx context.Context, parcels []*deliver.Parcel) []error {
		changes := make([]Change, len(parcels))
		for i, p := range parcels {
			changes[i] = Change{p.Type, p.ID, p.Version, p.Removed, make([]Message, len(p.Messages))}
			for j, m := range p.Messages {
				changes[i].Messages[j] = Message(m)
			}
		}
		return send(ctx, changes)
	}).Handle()}
}

// VersionConflict is the result of a change that the store refused because it holds this version, which is not lower.
// That is right for a late write. If the change is in fact the newest, it is sent again with a higher version.
func VersionConflict(stored uint64) error {
	if stored >= math.MaxInt64-1 {
		return Permanent(fmt.Errorf("the store holds version %d, and there is no higher one", stored))
	}
	return deliver.ConflictError{Stored: stored}
}

// LimitAudit caps the records a second that the audit sends the sink by itself, for a sink that others share.
// Removals, revocations and resyncs are not capped. Call it before Run.
func (s *Sink) LimitAudit(perSecond float64) { entity.SinkOf(s).AuditRate = perSecond }

func syncerFor(e *Engine, sink string, hasFunction bool) *entity.Syncer {
	if !hasFunction {
		core.Of(e).Reject("the sink %q needs a function", sink)
	}
	return entity.Of(core.Of(e))
}
