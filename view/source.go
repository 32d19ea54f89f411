package view

import (
	"time"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/retry"
)

// maxAckPending lets several instances fill their queues.
const maxAckPending = 20_000

// A queue key is one of these, followed by a model's ID or a dead letter's.
const (
	modelKey   = component.ModelKey
	letterKey  = "dead:"
	waitingKey = "waiting:"
)

// opened is a message after its envelope was read.
type opened struct {
	RawEvent
	err error
}

func (v *View[M]) consumer() component.Consumer {
	return component.Consumer{
		Engine: v.engine, Stream: v.config.Stream, Name: v.ownName(), Subjects: v.config.Subjects,
		AckWait: max(v.engine.Config().Lease, time.Second), MaxAckPending: maxAckPending,
	}
}

func (v *View[M]) route(m *intake.Message) (key string, routed any) {
	e := v.open(messageOf(m))
	switch {
	case v.skips(e.Type):
		return "", nil
	case e.err != nil:
		return letterKey + letterID(e.ModelID, messageOf(m)), e
	default:
		return modelKey + e.ModelID, e
	}
}

func messageOf(m *intake.Message) Message { return Message{m.Subject, m.Header, m.Data} }

func (v *View[M]) open(m Message) (e *opened) {
	e = &opened{}
	defer retry.Recover(&e.err)
	var hasVersion bool
	if v.config.Envelope == nil {
		e.RawEvent, hasVersion, e.err = parseEnvelope(m.Data)
	} else {
		e.RawEvent, e.err = v.config.Envelope(m)
		hasVersion = e.Version != 0
	}
	if e.err == nil {
		e.err = checkEnvelope(e.RawEvent, hasVersion)
	}
	return e
}
