package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
)

// world answers what a build asks. An error ends the build.
type world interface {
	parent(kind *Kind, id string) (*parent, error)
	children(kind *Kind, parent string) (*brood, error)
	answer(l *Lookup, key string) (*answer, error)
}

// Builder collects what one call of a user's Build or Remove needs and sends.
type Builder struct {
	world  world
	syncer *Syncer
	kind   *Kind

	id               string
	created, deleted bool
	incarnation      uint64
	// askedCreated says that the messages may depend on created.
	askedCreated bool
	readChildren bool

	sends    []addressed
	bytes    int
	warnings []warning
	needs    []reconcile.Need
	inputs   reconcile.Inputs
	// parents are those that were read, and ancestors their hashes and their own ancestors'.
	parents   []*parent
	ancestors []uint64
	// stop is why the build cannot finish. It counts even if the user drops the error.
	stop error
}

// BuilderHandle is embedded in ratchet.Builder, so that the library's other packages can reach it and users cannot.
type BuilderHandle struct{ builder *Builder }

// Handle returns the handle of b.
func (b *Builder) Handle() BuilderHandle { return BuilderHandle{b} }

func (h BuilderHandle) inner() *Builder { return h.builder }

// BuilderOf returns the builder of a *ratchet.Builder.
func BuilderOf(b interface{ inner() *Builder }) *Builder { return b.inner() }

// addressed is the messages for one sink.
type addressed struct {
	sink     *Sink
	messages []deliver.Message
}

type warning struct {
	text string
	args []any
}

// errWaiting ends a build that lacks a parent or a lookup's value.
var errWaiting = errors.New("waiting for a parent or a lookup")

// blockedError ends a build for a reason that may pass.
type blockedError struct {
	cause reconcile.Cause
	// tried says that the record's own try has failed, which earns it a longer wait.
	tried bool
	err   error
}

func (e *blockedError) Error() string { return e.err.Error() }
func (e *blockedError) Unwrap() error { return e.err }

// ID returns the record's ID.
func (b *Builder) ID() string { return b.id }

// Type returns the name of the record's entity.
func (b *Builder) Type() string { return b.kind.Name }

// Deleted reports whether a removal is for a delete.
func (b *Builder) Deleted() bool { return b.deleted }

// Created reports whether the sinks are not known to hold the record.
func (b *Builder) Created() bool {
	b.askedCreated = true
	return b.created
}

// Incarnation tells one creation of the record from the next.
func (b *Builder) Incarnation() uint64 { return b.incarnation }

// Send adds a message.
func (b *Builder) Send(to *Sink, m deliver.Message) {
	var problem string
	switch {
	case to == nil || to.syncer != b.syncer:
		problem = "the sink that Build sends to is nil, or of another engine"
	case len(m.Data) > to.limit():
		problem = "the message for " + to.Name() + " is larger than NATS allows"
	}
	if problem != "" {
		_ = b.Fail(retry.Permanent(errors.New(problem)))
		return
	}
	b.bytes += len(m.Data)
	for i := range b.sends {
		if b.sends[i].sink == to {
			b.sends[i].messages = append(b.sends[i].messages, m)
			return
		}
	}
	if b.sends == nil {
		b.sends = make([]addressed, 0, 2)
	}
	b.sends = append(b.sends, addressed{to, []deliver.Message{m}})
}

// CheckRemovable fails the build if nothing could ever take a message for the sink back.
func (b *Builder) CheckRemovable(from *Sink) {
	if from != nil && !from.batches && b.kind.Remove == nil {
		_ = b.Fail(retry.Permanent(fmt.Errorf("entity %s sends to %s, and so needs a Remove: only a batch sink is sent removals without one", b.kind.Name, from.Name())))
	}
}

func (b *Builder) messagesFor(sink *Sink) []deliver.Message {
	for _, send := range b.sends {
		if send.sink == sink {
			return send.messages
		}
	}
	return nil
}

// fingerprint returns 0 for no messages.
func fingerprint(messages []deliver.Message) reconcile.Print {
	if len(messages) == 0 {
		return 0
	}
	var sum uint64
	for _, m := range messages {
		sum = (sum*31+xxhash.Sum64String(m.Subject))*31 + xxhash.Sum64(m.Data)
	}
	return max(reconcile.Print(sum), reconcile.Absent+1)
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

func (b *Builder) need(n reconcile.Need) {
	if !slices.Contains(b.needs, n) {
		b.needs = append(b.needs, n)
	}
}

// lacks notes a missing need, and ends the build unless it is optional.
func (b *Builder) lacks(n reconcile.Need) error {
	b.need(n)
	if n.Optional {
		return nil
	}
	return b.Fail(errWaiting)
}

// run calls the user's function.
func (b *Builder) run(call func() error) (err error) {
	defer func() {
		if b.stop != nil {
			err = b.stop
		}
	}()
	defer retry.Recover(&err)
	return call()
}

func (b *Builder) build(ctx context.Context, record Record) error {
	return b.run(func() error { return record.Build(ctx, b) })
}

func (b *Builder) remove() error {
	if b.kind.Remove == nil {
		return nil
	}
	return b.run(func() error { return b.kind.Remove(b) })
}
