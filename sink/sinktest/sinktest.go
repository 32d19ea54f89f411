// Package sinktest checks that a sink keeps Ratchet's promises. It runs real engines on embedded NATS against the
// sink's real store, through a proxy that cuts connections, loses replies and delivers requests late.
package sinktest

import (
	"context"
	"testing"

	"github.com/ratchet/ratchet"
)

// Store is an empty store, and how to write and read it.
//
// The suite syncs two entities, "note" and "task". A record is one value. IDs and values are lower-case letters
// and digits. The proxy picks a request by the value in it, so turn TLS and compression off.
type Store struct {
	// Addr is the store's host and port.
	Addr string
	// Declare declares the sink to an engine, with a client that connects to addr. It is called for each instance.
	// The entities have no Remove, so the sink must be a batch sink.
	Declare func(e *ratchet.Engine, addr string) Put
	// Read returns the value that the store holds for a record, or "" for none. It should not use the sink's code.
	Read func(ctx context.Context, typ, id string) (value string, err error)

	// Refused, if set, is a value that the store will never take.
	Refused string
	// Versioned says that the store refuses an old version, so that a late request must not show even for a moment.
	Versioned bool
	// Kill, if set, kills the store's process. restart starts it again on the same data and address.
	Kill func() (restart func())
	// SkipVerify is for a sink that gives [ops.AddStore] no store.
	SkipVerify bool
}

// Put is the part of a Build that sends a record's value to the sink.
type Put func(b *ratchet.Builder, value string) error

// Run runs the suite as parallel subtests, and calls newStore for each. The one that calls Kill is named "StoreKilled",
// and runs before the others.
func Run(t *testing.T, newStore func(t *testing.T) Store) {
	t.Run("StoreKilled", func(t *testing.T) { storeKilled(newWorld(t, newStore(t))) })
	for _, scenario := range []struct {
		name string
		run  func(*world)
	}{
		{"LateEdit", lateEdit},
		{"LateRemoval", lateRemoval},
		{"FrozenEdit", frozenEdit},
		{"FrozenRemoval", frozenRemoval},
		{"InstanceKilled", instanceKilled},
		{"Outage", outage},
		{"LostReplies", lostReplies},
		{"Lifecycle", lifecycle},
		{"Await", await},
		{"Refusal", refusal},
		{"Repair", repair},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			scenario.run(newWorld(t, newStore(t)))
		})
	}
}
