package ratchet

import (
	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/retry"
)

var (
	// ErrDeleted is what an entity's Decode or Build returns for a revision that counts as a delete.
	ErrDeleted = flat.ErrDeleted
	// ErrNotFound says that a key has no value now. From a lookup's function, it makes the record wait for one.
	// Packages view and ops return it for a model, key or dead letter that is not there.
	ErrNotFound = entity.ErrNotFound
	// ErrQueued is what a sink returns for a message that is stored and will be applied later.
	// It counts as sent, but a later message might overtake it: see Config.Settle.
	ErrQueued = deliver.ErrQueued
)

// Permanent marks an error that no retry can cure. The event becomes a dead letter, with the error's text as
// its reason, so keep personal data out of it. Every other error is retried until it works. Permanent(nil) is nil.
func Permanent(err error) error { return retry.Permanent(err) }
