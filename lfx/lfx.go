// Package lfx connects a Ratchet engine to the LFX platform's services: the
// indexer, fga-sync and the ID mapper.
package lfx

import (
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet"
)

// The names of the sinks, as they appear in logs, metrics and explanations.
const (
	IndexSink  = "indexer"
	AccessSink = "access"
)

// auditRate is in records a second. It is low because the two services work for the whole platform.
const auditRate = 50

// Options are the switches for platforms that lack a part. The zero value is right for production.
type Options struct {
	// Unconfirmed publishes and flushes, for subscribers that never reply.
	// A message that such a subscriber misses is lost.
	Unconfirmed bool
	// PassIDs uses v1 IDs as they are, without asking the ID mapper.
	PassIDs bool
}

// Platform builds the messages of synced types, and maps their IDs.
type Platform struct {
	log                  *slog.Logger
	index, access        *ratchet.Sink
	projects, committees *ratchet.Lookup // nil with PassIDs
}

// New declares the platform's sinks and lookups on e. It does no I/O.
func New(e *ratchet.Engine, conn *nats.Conn, opts Options) *Platform {
	sink := func(name string) *ratchet.Sink {
		if opts.Unconfirmed {
			return ratchet.NewPublishSink(e, name)
		}
		return ratchet.NewRequestSink(e, name, confirm)
	}
	p := &Platform{log: e.Config().Logger, index: sink(IndexSink), access: sink(AccessSink)}
	p.index.LimitAudit(auditRate)
	p.access.LimitAudit(auditRate)
	if !opts.PassIDs {
		p.projects = ratchet.NewLookup(e, "project", mapper{conn, "project.sfid."}.find)
		p.committees = ratchet.NewLookup(e, "committee", mapper{conn, "committee.sfid."}.find)
	}
	return p
}

// Type is a kind of object on the platform.
type Type struct {
	// Name is the type in the index, and in the access store if it is there.
	Name string
	// GuardedBy names the type whose object with the same ID decides who may read this one.
	// A type that sets it has no access tuples of its own.
	GuardedBy string
	// ReadRelation is the relation that a reader needs.
	ReadRelation string
}

// Remove returns the function that takes an object of type t out of the index
// and the access store. For an invalid ID it sends nothing: no such object was
// ever sent, and the indexer would take "a#b" for "a".
func (p *Platform) Remove(t Type) func(*ratchet.Builder) error {
	return func(b *ratchet.Builder) error {
		if !validID(b.ID()) {
			return nil
		}
		if err := p.unindex(b, t); err != nil || t.GuardedBy != "" {
			return err
		}
		return p.revoke(b, t)
	}
}

func malformed(field, needs string) error {
	return ratchet.Permanent(fmt.Errorf("field %s needs %s", field, needs))
}
