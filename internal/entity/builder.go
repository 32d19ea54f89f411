package entity

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/retry"
)

// Builder collects what one call of a user's Build or Remove needs and sends.
type Builder struct {
	ctx     context.Context //nolint:containedctx // a builder lives for one call
	planner *planner

	id               string
	created, deleted bool
	incarnation      uint64

	sends    []send
	needs    []need
	warnings []warning
	// stop is why the build cannot finish. It counts even if the user drops the error.
	stop error
}

type warning struct {
	text string
	args []any
}

// The reasons why a build cannot finish, besides a failure.
var (
	errWaiting = errors.New("waiting for a parent or a lookup")
	errUnread  = errors.New("a parent has not been read yet")
)

// blockedError says to build again when a channel closes.
type blockedError struct{ on <-chan struct{} }

func (blockedError) Error() string { return "an answer is on its way" }

// behindError says that the source has a change to a parent which its share does not show yet.
type behindError struct{ key string }

func (behindError) Error() string { return "a parent is out of date" }

// ID returns the record's ID.
func (b *Builder) ID() string { return b.id }

// Deleted reports whether a removal is for a delete.
func (b *Builder) Deleted() bool { return b.deleted }

// Created reports whether the sinks are not known to hold the record.
func (b *Builder) Created() bool { return b.created }

// Incarnation returns how often the record has been removed.
func (b *Builder) Incarnation() uint64 { return b.incarnation }

// Send adds a message.
func (b *Builder) Send(to *Sink, m Message) {
	if to == nil {
		_ = b.Fail(retry.Permanent(errors.New("the sink that Build sends to is nil")))
		return
	}
	if len(m.Data) > to.limit() {
		_ = b.Fail(retry.Permanent(fmt.Errorf("the message for %s is larger than NATS allows", to.Name())))
		return
	}
	if b.sends == nil {
		b.sends = make([]send, 0, 2)
	}
	b.sends = append(b.sends, send{sink: to, message: m})
}

// Warn adds a line to log when the record is sent.
func (b *Builder) Warn(text string, args ...any) {
	b.warnings = append(b.warnings, warning{text, args})
}

// Fail ends the build with err even if the user drops it. It returns err.
func (b *Builder) Fail(err error) error {
	if b.stop == nil {
		b.stop = err
	}
	return err
}

func (b *Builder) run(call func() error) (err error) {
	defer func() {
		if b.stop != nil {
			err = b.stop
		}
	}()
	defer retry.Recover(&err)
	return call()
}

var errBadID = retry.Permanent(fmt.Errorf("the key's ID must be a valid KV key of at most %d bytes", maxID))

// decode returns the revision's record, flat.ErrDeleted, or a permanent error.
func (r *revision) decode(kind *Kind) (Record, error) {
	if !r.decoded {
		r.decoded, r.err = true, flat.ErrDeleted
		if !r.deleted {
			r.record, r.err = decodeSafely(kind, r.data)
		}
	}
	return r.record, r.err
}

func decodeSafely(kind *Kind, value []byte) (record Record, err error) {
	defer retry.Recover(&err)
	record, err = kind.Decode(value)
	return record, retry.Permanent(err)
}
