// Package storage is the contract between a view and the place where its models are kept.
// Only the author of a store needs it. Package viewtest checks a store against it.
package storage

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// MaxIDBytes is the length of the longest model ID. An ID is never empty and is valid UTF-8.
// It may hold any character, NUL included.
const MaxIDBytes = 512

var (
	// ErrConflict means that the record was written by someone else since it was loaded.
	ErrConflict = errors.New("the model changed since it was read")

	// ErrRefused means that the store will never take the record as it is: it is too large, say.
	// The text of an error that wraps it becomes a dead letter's reason, so it must hold no data.
	ErrRefused = errors.New("the store refused the model")
)

// Store keeps the models of one view. It is used from many goroutines and processes at once.
// It sets up its own table on first use. An error from a method means "try again later".
type Store interface {
	// Load returns one record for each ID, in the same order, as of the newest acknowledged write.
	// The IDs are distinct. A record that was never saved has its ID and nothing else.
	Load(ctx context.Context, ids []string) ([]Record, error)

	// Save writes each record whose Version is still the stored one (0: none is stored), and returns one
	// result for each, in the same order. The IDs are distinct. Each write is atomic and durable; the batch
	// need not be atomic. After an error, any of the records may have been written.
	Save(ctx context.Context, records []Record) ([]Result, error)

	// List returns up to limit records that have Data, from a cursor ("" at first), and the next cursor
	// ("" at the end). A page may be short or empty before the end. A record that has Data throughout a
	// listing appears in it: once, unless it is saved meanwhile.
	List(ctx context.Context, cursor string, limit int) (records []Record, next string, err error)
}

// Peeker is a Store that has a cheaper read, which may be behind: from a replica, say.
//
// A view tries it first. That is safe because a write is conditional, and because a model only moves
// forward: an event that changes nothing in an old state changes nothing in a newer one.
type Peeker interface {
	// Peek is Load, except that it may return any earlier version of a record.
	Peek(ctx context.Context, ids []string) ([]Record, error)
}

// Record is a model as it is stored.
type Record struct {
	ID string

	// Version is the model-wide version for optimistic locking. The store raises it, by any amount,
	// with each write.
	Version uint64

	// CreatedAt and UpdatedAt are there for users' queries. A store may round them down to milliseconds.
	CreatedAt, UpdatedAt time.Time

	// Data is a JSON object of the model's fields. It is nil while the model is deleted or not yet created.
	// A store may change its spacing, its key order and how a number is spelled, but no value.
	Data json.RawMessage

	// Meta is the view's bookkeeping, also a JSON object. Nobody needs to query it.
	Meta json.RawMessage
}

// Result is the outcome of saving one record.
type Result struct {
	Version uint64 // the new version, if Err is nil
	Err     error  // nil, ErrConflict, or an error that wraps ErrRefused
}
