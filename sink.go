package ratchet

import (
	"context"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
)

// Message is one write to a sink. For a sink that is not NATS, Subject means whatever you like.
type Message struct {
	Subject string
	Data    []byte
}

// Sink is a service or store that records are sent to. The engine keeps as many messages in flight as the
// sink answers promptly, retries what fails, and pauses its intake while the sink is down.
type Sink entity.Sink

// NewSink declares a sink of any kind. send is called from many goroutines, and its context ends after
// 30 s without an answer. It returns nil once the message is applied, [ErrQueued] if it is only stored,
// a [Permanent] error to make the record a dead letter, or any other error to have it tried again.
func NewSink(e *Engine, name string, send func(ctx context.Context, m Message) error) *Sink {
	return (*Sink)(entity.Of(core.Of(e)).NewSink(name, func(ctx context.Context, m entity.Message) error {
		return send(ctx, Message(m))
	}))
}

// NewRequestSink declares a sink that answers NATS requests. confirm judges the first reply as send
// does for [NewSink], and must not block. No responders, and 5 s of silence, are failures.
func NewRequestSink(e *Engine, name string, confirm func(reply []byte) error) *Sink {
	return (*Sink)(entity.Of(core.Of(e)).NewRequestSink(name, confirm))
}

// NewPublishSink declares a sink whose subscribers never reply. A message counts as queued once
// the NATS server has it, so one that no subscriber takes is lost.
func NewPublishSink(e *Engine, name string) *Sink {
	return (*Sink)(entity.Of(core.Of(e)).NewPublishSink(name))
}
