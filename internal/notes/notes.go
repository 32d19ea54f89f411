// Package notes is the one store of what waits and of dead letters.
//
// A note's key holds its status and cause, so that paging needs only a listing, and counting not even that.
// A dead letter's bytes have a key of their own: a value that just fits max_payload cannot be wrapped.
package notes

import (
	"cmp"
	"context"
	"slices"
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
	// First is when the note that this one replaced first appeared, if there was one.
	First time.Time `json:"first,omitzero"`
	// Time and Seq are when and where the note was stored.
	Time time.Time `json:"-"`
	Seq  uint64    `json:"-"`
	// Body is a dead letter's bytes. Put stores them; only Body reads them.
	Body []byte `json:"-"`
}

// Since returns when the record first failed, or began to wait for this cause.
func (n Note) Since() time.Time { return cmp.Or(n.First, n.Time) }

// Store keeps notes in the state stream.
type Store struct {
	state   *store.Stream
	counter counter
}

// New returns the store.
func New(state *store.Stream) *Store { return &Store{state: state} }

// As returns the same record's Ref for another status.
func (r Ref) As(status Status) Ref { return Ref{status, r.Kind, r.ID} }

func (r Ref) record() string  { return store.Token(r.Kind) + "." + store.Token(r.ID) }
func (r Ref) prefix() string  { return "note." + r.record() + "." + string(r.Status) + "." }
func (r Ref) bodyKey() string { return "body." + r.record() }

// Put stores notes, replacing any that have the same Ref, and keeps the time of the first failure. It is safe to repeat.
func (s *Store) Put(ctx context.Context, notes ...Note) error {
	notes = lastOfEach(notes)
	refs, position := make([]Ref, len(notes)), make(map[string]int, len(notes))
	for i, note := range notes {
		refs[i], position[note.prefix()] = note.Ref, i
	}
	found, err := s.entries(ctx, noteQueries(refs))
	if err != nil {
		return err
	}
	var outdated []store.Entry
	var replaced []Ref
	overwritten := map[string]bool{}
	for _, entry := range found {
		note := &notes[position[entry.Key[:strings.LastIndexByte(entry.Key, '.')+1]]]
		replaced = append(replaced, note.Ref)
		if entry.Key == note.Listed().Cursor {
			overwritten[entry.Key] = true
		} else {
			outdated = append(outdated, entry)
		}
		if old, err := decode(entry); err == nil && (note.Status == Dead || overwritten[entry.Key]) {
			note.First = old.Since()
		}
	}
	if err := s.eraseBodies(ctx, replaced); err != nil {
		return err
	}
	if err := s.delete(ctx, outdated); err != nil {
		return err
	}
	return s.write(ctx, notes, overwritten)
}

// lastOfEach returns a copy in which no Ref stands twice.
func lastOfEach(notes []Note) (distinct []Note) {
	seen := make(map[Ref]bool, len(notes))
	for _, note := range slices.Backward(notes) {
		if !seen[note.Ref] {
			seen[note.Ref], distinct = true, append(distinct, note)
		}
	}
	slices.Reverse(distinct)
	return distinct
}

// Add is a cheaper Put for notes that are known to have no predecessor.
func (s *Store) Add(ctx context.Context, notes ...Note) error { return s.write(ctx, notes, nil) }

func (s *Store) write(ctx context.Context, notes []Note, overwritten map[string]bool) error {
	var writes []store.Write
	var added []string
	for _, note := range notes {
		note.Cause, note.Reason = Clip(note.Cause, maxReason), Clip(cmp.Or(note.Reason, note.Cause), maxReason)
		if note.Status == Dead {
			writes = append(writes, store.Write{Key: note.bodyKey(), Data: note.Body})
		}
		key := note.Listed().Cursor
		writes = append(writes, store.Write{Key: key, Data: store.Encode(note)})
		if !overwritten[key] {
			added = append(added, key)
		}
	}
	if _, err := s.state.Put(ctx, writes...); err != nil {
		return err
	}
	s.counted(ctx, 1, added)
	return nil
}

// Restate gives a stored note another cause. Unlike Put it never leaves the note or its bytes absent,
// so it is safe for a dead letter that is the only copy of its event.
func (s *Store) Restate(ctx context.Context, note Note, cause string) error {
	old := note.Listed().Cursor
	note.Cause, note.Reason, note.First = Clip(cause, maxReason), Clip(cause, maxReason), note.Since()
	key := note.Listed().Cursor
	if _, err := s.state.Put(ctx, store.Write{Key: key, Data: store.Encode(note)}); err != nil || key == old {
		return err
	}
	s.counted(ctx, 1, []string{key})
	outdated, err := s.entries(ctx, []store.Query{{Last: old}})
	if err != nil {
		return err
	}
	return s.delete(ctx, outdated)
}

// FailAgain writes dead letters again as they are, which tells whoever replayed them that they have failed once more.
func (s *Store) FailAgain(ctx context.Context, refs ...Ref) error {
	if len(refs) == 0 {
		return nil
	}
	found, err := s.Find(ctx, refs...)
	for i := 0; err == nil && i < len(found); i++ {
		err = s.Restate(ctx, found[i], found[i].Cause)
	}
	return err
}

// Clip cuts text to at most n bytes, on a character boundary.
func Clip(text string, n int) string { return strings.ToValidUTF8(text[:min(len(text), n)], "") }

// Remove deletes notes, and erases the bytes of dead letters. A missing note is no error.
func (s *Store) Remove(ctx context.Context, refs ...Ref) error {
	// Bodies go first, so that none is left without a note that leads to it.
	if err := s.eraseBodies(ctx, refs); err != nil {
		return err
	}
	for queries := range slices.Chunk(noteQueries(refs), 1000) {
		found, err := s.entries(ctx, queries)
		if err != nil {
			return err
		}
		if err := s.delete(ctx, found); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) eraseBodies(ctx context.Context, refs []Ref) error {
	var bodies []store.Query
	for _, ref := range refs {
		if ref.Status == Dead {
			bodies = append(bodies, store.Query{Last: ref.bodyKey()})
		}
	}
	for queries := range slices.Chunk(bodies, 32) { // each answer may be as large as a message can be
		found, err := s.entries(ctx, queries)
		if err != nil {
			return err
		}
		if _, err := s.state.Erase(ctx, seqsOf(found)...); err != nil {
			return err
		}
	}
	return nil
}

// delete removes the entries of notes. If another got to some first, a recount sorts out which.
func (s *Store) delete(ctx context.Context, entries []store.Entry) error {
	removed, err := s.state.Delete(ctx, seqsOf(entries)...)
	keys := make([]string, removed)
	for i := range keys {
		keys[i] = entries[i].Key
	}
	s.counted(ctx, -1, keys)
	return err
}

func seqsOf(entries []store.Entry) []uint64 {
	seqs := make([]uint64, len(entries))
	for i, entry := range entries {
		seqs[i] = entry.Seq
	}
	return seqs
}
