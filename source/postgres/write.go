package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// A batch of changes, and a chunk of a copy, end at one of these.
	batchRows  = 1000
	batchBytes = 2 << 20
	// rowOverhead is room in a message for a row's position and for the headers of a write or a read.
	rowOverhead = 1024
)

// openBucket makes the bucket if it is missing and grows it if it is filling, and returns how many bytes of columns a row may have.
func (s *Source) openBucket(ctx context.Context) (limit int, err error) {
	name := s.engine.Config().Bucket
	info, err := s.bucket.Open(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		var state *jetstream.StreamInfo
		if state, err = s.env.State.Open(ctx); err != nil {
			return 0, err
		}
		replicas := state.Config.Replicas
		err = store.Create(func(maxBytes int64, metadata map[string]string) error {
			_, err := s.env.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: replicas, MaxBytes: maxBytes, Metadata: metadata})
			return err
		})
		if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
			return 0, fmt.Errorf("cannot make the bucket (%w): run nats kv add %s --replicas %d", err, name, replicas)
		}
		info, err = s.bucket.Open(ctx)
	}
	if err != nil {
		return 0, err
	}
	if info.Config.MaxAge > 0 {
		return 0, fmt.Errorf("bucket %s has a TTL, so rows would vanish from it: run nats kv edit %s --ttl 0", name, name)
	}
	s.bucket.MakeRoom(ctx, info)
	limit = int(s.env.JS.Conn().MaxPayload())
	if info.Config.MaxMsgSize > 0 {
		limit = min(limit, int(info.Config.MaxMsgSize))
	}
	return limit - rowOverhead, nil
}

// writer writes rows by compare-and-set, for as long as one term of the instance's lease lasts.
type writer struct {
	bucket *store.Stream
	term   *lease.Term
	// limit is how many bytes of columns a row may have.
	limit int
	// patience is how long NATS may fail before the writer does.
	patience time.Duration
	// inDoubt says that a write went unanswered, or was answered only after the term.
	inDoubt atomic.Bool
}

func (w *writer) put(ctx context.Context, writes []store.Write) ([]uint64, error) {
	if !w.term.Holds() {
		return nil, queue.ErrLapsed
	}
	seqs, err := w.bucket.Put(ctx, writes...)
	if len(writes) > 0 && (err != nil || !w.term.Holds()) {
		w.inDoubt.Store(true)
	}
	return seqs, err
}

func conditional(key string, r row, seq uint64) store.Write {
	return store.Write{Key: key, Data: r.encode(), Deleted: r.kind == deleted, If: key, Seq: seq}
}

// keyChanges is a batch's changes to one key.
type keyChanges struct {
	key     string
	table   *mirror
	changes []*change
	// stored and result are set once the changes are applied.
	stored rowKind
	result outcome
}

func byKey(changes []*change) []*keyChanges {
	var keys []*keyChanges
	index := make(map[string]*keyChanges, len(changes))
	for _, c := range changes {
		k := index[c.key]
		if k == nil {
			k = &keyChanges{key: c.key, table: c.table}
			index[c.key] = k
			keys = append(keys, k)
		}
		k.changes = append(k.changes, c)
	}
	return keys
}

// apply brings each key up to its changes.
func (w *writer) apply(ctx context.Context, keys []*keyChanges) error {
	largest := 0
	for _, k := range keys {
		largest = max(largest, k.table.Largest)
	}
	// A small change can be to a large row, so the rows that are read at once are limited by the largest.
	for left := range slices.Chunk(keys, perBatch(largest)) {
		began := time.Now()
		for attempt := 0; len(left) > 0; attempt++ {
			lost, err := w.try(ctx, left, attempt == 0)
			if err == nil {
				left = lost
			} else if !w.term.Holds() || time.Since(began) > w.patience || !retry.Sleep(ctx, retry.Quick.Delay(attempt)) {
				return err
			}
		}
	}
	return nil
}

// perBatch returns how many rows of a size may be in memory at once.
func perBatch(rowBytes int) int { return min(max(batchBytes/(rowBytes+1), 8), batchRows) }

// try returns the keys whose writes lost. The first try guesses and reads from any replica: a stale row either
// loses its write, or has the row read again from its table.
func (w *writer) try(ctx context.Context, keys []*keyChanges, first bool) (lost []*keyChanges, err error) {
	get := w.bucket.GetFresh
	if first {
		get = w.bucket.Get
	}
	var names []string
	for _, k := range keys {
		if !first || !k.changes[0].likelyNew {
			names = append(names, k.key)
		}
	}
	entries, err := get(ctx, names...)
	if err != nil {
		return nil, err
	}
	var writes []store.Write
	var written []*keyChanges
	for _, k := range keys {
		var entry store.Entry
		if len(names) > 0 && names[0] == k.key {
			entry, entries, names = entries[0], entries[1:], names[1:]
		}
		stored := decodeRow(entry)
		k.stored, k.result = stored.kind, fold(stored, k.changes, w.limit)
		if k.result.changed {
			k.table.Largest = max(k.table.Largest, len(k.result.columns))
			writes, written = append(writes, conditional(k.key, k.result.row, entry.Seq)), append(written, k)
		}
		k.result.columns = nil
	}
	seqs, err := w.put(ctx, writes)
	for i, seq := range seqs {
		if seq == 0 {
			lost = append(lost, written[i])
		}
	}
	return lost, err
}
