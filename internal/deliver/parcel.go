// Package deliver brings changes to one sink at that sink's pace.
//
// A Line queues parcels by class and keeps as many in flight as the sink answers promptly. What the sink
// cannot take soon is refused, and its owner stores it in a durable backlog, from which it comes back when there is room.
package deliver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
)

// Class is a parcel's priority. Each class has a window of its own, so none starves another.
type Class int

// The classes, from the first to be served.
const (
	// Urgent is for removals and revocations.
	Urgent Class = iota
	// Fresh is for changes that have just been written.
	Fresh
	// Background is for backlogs, retries and the audit.
	Background
	classes
)

// Message is one write to a sink.
type Message struct {
	Subject string
	Data    []byte
}

// Parcel is one record's change for a batch sink, one of its messages for any other, or one question to a lookup.
type Parcel struct {
	Ctx   context.Context //nolint:containedctx // a parcel outlives the call that queued it
	Owner Owner
	Class Class
	// Target names the store behind the sink, if it can have several. A flight has parcels of one target.
	Target string

	Type, ID string
	Version  uint64
	Removed  bool
	Messages []Message

	size   int
	queued time.Time
}

// Owner is who sends a parcel. Neither method may block.
type Owner interface {
	// Check is called just before the parcel goes out. An error holds it back.
	Check() error
	// Done takes the result, once for each Submit.
	Done(*Parcel, error)
}

var (
	// ErrQueued is ratchet.ErrQueued.
	ErrQueued = errors.New("queued to be applied later")
	// ErrTimeout fails a parcel that got no answer. It may still take effect.
	ErrTimeout = errors.New("no answer")
	// ErrNoRoom fails a parcel that the sink could not have taken soon.
	ErrNoRoom error = untriedError{errors.New("not tried: it is down or behind")}
)

// untriedError says that nothing went out.
type untriedError struct{ error }

func (e untriedError) Unwrap() error { return e.error }

// ConflictError says that the store refused a version, because it holds this one.
type ConflictError struct{ Stored uint64 }

func (e ConflictError) Error() string { return fmt.Sprint("the store holds version ", e.Stored) }

// Judge says what a parcel's result means for the record.
func Judge(err error) reconcile.Outcome {
	switch {
	case err == nil:
		return reconcile.Applied
	case errors.Is(err, ErrQueued):
		return reconcile.Queued
	case retry.IsPermanent(err):
		return reconcile.Rejected
	case is[untriedError](err):
		return reconcile.Untried
	case is[ConflictError](err):
		return reconcile.Conflict
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, syscall.ECONNREFUSED), is[*net.DNSError](err):
		return reconcile.Unreachable
	}
	return reconcile.Failed
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
