package ratchet

import (
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/retry"
)

var (
	// ErrDeleted, from an entity's Decode or Build, says that the revision counts as a delete.
	ErrDeleted = flat.ErrDeleted
	// ErrNotFound, from a lookup's function, says that the key has no value now, but may have one later.
	ErrNotFound = entity.ErrNotFound
	// ErrQueued, from a sink, says that the message is stored and will be applied later.
	// It counts as sent, but a later message might overtake it: see Config.Settle.
	ErrQueued = entity.ErrQueued
)

// Permanent marks an error that no retry can cure. The event becomes a dead letter, with the error's text as
// its reason, so keep personal data out of it. Every other error is retried until it works. Permanent(nil) is nil.
func Permanent(err error) error { return retry.Permanent(err) }
