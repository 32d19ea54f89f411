// Package notes is the one store of what waits and of dead letters.
//
// A note's key holds its status and cause, so that counting and paging need only a listing.
// A dead letter's bytes have a key of their own: a value that just fits max_payload cannot be wrapped.
package notes

import (
	"context"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/store"
)

// Status says why a record is not applied.
type Status string

// A record has at most one note of each status.
const (
	Waiting Status = "waiting"
	Dead    Status = "dead"
)

const (
	maxCause  = 160
	maxReason = 1000
)

// Ref names a note.
type Ref struct {
	Status Status `json:"status"`
	// Kind is the name of an entity, a view or an inbox, and ID that of a record or event in it.
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// Note says why one record or event waits or is dead.
type Note struct {
	Ref
	// Cause is what notes are grouped by; the listing keeps 160 bytes of it. Reason adds detail, and defaults to Cause.
	Cause  string `json:"cause"`
	Reason string `json:"reason"`
	// A replay is a job for Key on Queue.
	Queue string `json:"lane"`
	Key   string `json:"key"`
	// Subject is where a dead letter's message came from, if that matters.
	Subject string `json:"subject,omitempty"`
	// Header is that message's header, if a replay needs it.
	Header map[string][]string `json:"header,omitempty"`
	// Preamble is how many bytes at the start of Body are the queue's own, and not the event's.
	Preamble int `json:"preamble,omitempty"`
	// Time is when the note was stored.
	Time time.Time `json:"-"`
	// Body is a dead letter's bytes. Put stores them; only Body reads them.
	Body []byte `json:"-"`
}

// Store keeps notes in the state stream.
type Store struct{ state *store.Stream }

// New returns the store.
func New(state *store.Stream) *Store { return &Store{state} }

func (r Ref) record() string  { return store.Token(r.Kind) + "." + store.Token(r.ID) }
func (r Ref) prefix() string  { return "note." + r.record() + "." + string(r.Status) + "." }
func (r Ref) bodyKey() string { return "body." + r.record() }

// Put stores notes, replacing any that have the same Ref. It is safe to repeat.
func (s *Store) Put(ctx context.Context, notes ...Note) error {
	refs := make([]Ref, len(notes))
	for i, note := range notes {
		refs[i] = note.Ref
	}
	if err := s.Remove(ctx, refs...); err != nil {
		return err
	}
	return s.Add(ctx, notes...)
}

// Add is a cheaper Put for notes that are known to have no predecessor.
func (s *Store) Add(ctx context.Context, notes ...Note) error {
	var writes []store.Write
	for _, note := range notes {
		if note.Reason == "" {
			note.Reason = note.Cause
		}
		note.Cause, note.Reason = Clip(note.Cause, maxReason), Clip(note.Reason, maxReason)
		if note.Status == Dead {
			writes = append(writes, store.Write{Key: note.bodyKey(), Data: note.Body})
		}
		writes = append(writes, store.Write{Key: note.Listed().Cursor, Data: store.Encode(note)})
	}
	_, err := s.state.Put(ctx, writes...)
	return err
}

// Restate gives a stored note another cause. Unlike Put it never leaves the note or its bytes absent,
// so it is safe for a dead letter that is the only copy of its event.
func (s *Store) Restate(ctx context.Context, note Note, cause string) error {
	old := note.Listed().Cursor
	note.Cause, note.Reason = Clip(cause, maxReason), Clip(cause, maxReason)
	key := note.Listed().Cursor
	if _, err := s.state.Put(ctx, store.Write{Key: key, Data: store.Encode(note)}); err != nil || key == old {
		return err
	}
	return s.drop(ctx, []store.Query{{Last: old}}, 1, s.state.Delete)
}

// Clip cuts text to at most n bytes, on a character boundary.
func Clip(text string, n int) string { return strings.ToValidUTF8(text[:min(len(text), n)], "") }

// Remove deletes notes, and erases the bytes of dead letters. A missing note is no error.
func (s *Store) Remove(ctx context.Context, refs ...Ref) error {
	var notes, bodies []store.Query
	for _, ref := range refs {
		notes = append(notes, store.Query{Last: ref.prefix() + "*"})
		if ref.Status == Dead {
			bodies = append(bodies, store.Query{Last: ref.bodyKey()})
		}
	}
	// Bodies go first, so that none is left without a note that leads to it.
	if err := s.drop(ctx, bodies, 32, s.state.Erase); err != nil {
		return err
	}
	return s.drop(ctx, notes, 1000, s.state.Delete)
}

func (s *Store) drop(ctx context.Context, queries []store.Query, step int, remove func(context.Context, ...uint64) (int, error)) error {
	for ; len(queries) > 0; queries = queries[min(step, len(queries)):] {
		entries, err := s.state.Fetch(ctx, queries[:min(step, len(queries))]...)
		if err != nil {
			return err
		}
		var seqs []uint64
		for _, entry := range entries {
			if entry.Seq != 0 {
				seqs = append(seqs, entry.Seq)
			}
		}
		if _, err := remove(ctx, seqs...); err != nil {
			return err
		}
	}
	return nil
}
