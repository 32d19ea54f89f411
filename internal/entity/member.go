package entity

// A child has an entry in the state stream under its parent's ID. It is written after the child's claim, and the
// parent is asked to be built again after that, before the commit. So a parent that has read its children too early
// is always asked once more, and neither side ever waits for the other.

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// ChildPrefix starts the key of a child's entry: child.TYPE.PARENT.CHILD. One that has left has an empty entry
	// until the audit deletes it, so that its leaving is a write, which fences others and which no lagging replica hides.
	ChildPrefix = "child."
	// readerPrefix starts reader.CHILDTYPE.TYPE, which says that a type's Build reads those children.
	readerPrefix = "reader."

	maxChildShare = 64 << 10
)

// Child is ratchet.Child on JSON. Neither function panics.
type Child struct {
	// Place returns the ID of a record's parent and what it shares, or a permanent error.
	Place func(Record) (parent, share string, _ error)
	// Decode returns the Go value of a share.
	Decode func(share []byte) (any, error)
}

// childEntry is what a child's entry says. Its value is the share, which is JSON on one line.
// The IDs follow on a line each if they are too long for its key.
type childEntry struct {
	Parent, ID string
	// Share is nil once the child has left.
	Share []byte
}

func childrenOf(kind *Kind, parent string) string {
	return ChildPrefix + kind.Name + "." + store.Token(parent) + "."
}

func readerKey(children, reader *Kind) string {
	return readerPrefix + children.Name + "." + reader.Name
}

// childWrite returns the entry that a child with that membership should have under parent.
func childWrite(kind *Kind, id string, m *reconcile.Membership, parent string) store.Write {
	write := store.Write{Key: childrenOf(kind, parent) + store.Token(id)}
	if parent == m.Parent {
		write.Data = []byte(m.Value)
		if strings.Contains(write.Key, "==") {
			write.Data = fmt.Appendf(write.Data, "\n%s\n%s", parent, id)
		}
	}
	return write
}

func parseChild(stored store.Entry) childEntry {
	share, ids, long := bytes.Cut(stored.Data, []byte("\n"))
	if long {
		parent, id, _ := strings.Cut(string(ids), "\n")
		return childEntry{parent, id, share}
	}
	_, tokens, _ := strings.Cut(strings.TrimPrefix(stored.Key, ChildPrefix), ".")
	parent, id, _ := strings.Cut(tokens, ".")
	if len(share) == 0 {
		share = nil
	}
	return childEntry{store.Text(parent), store.Text(id), share}
}

// placeOf returns where a decoded record belongs.
func placeOf(kind *Kind, record Record) (*reconcile.Membership, error) {
	parent, share, err := kind.Child.Place(record)
	switch {
	case err != nil:
		return nil, err
	case parent != "" && !validID(parent):
		return nil, retry.Permanent(fmt.Errorf("the ID of its parent must be a valid KV key of at most %d bytes", maxID))
	case len(share) > maxChildShare:
		return nil, retry.Permanent(fmt.Errorf("what it shares with its parent takes more than %d bytes as JSON: share less of it", maxChildShare))
	}
	return &reconcile.Membership{Parent: parent, Value: share}, nil
}

// place notes where the newest revision that decodes belongs, whatever its Build will say. A nil record is a delete.
func (d *draft) place(record Record) (err error) {
	switch {
	case d.kind.Child == nil || d.placed != nil:
	case record == nil || !validID(d.id):
		d.placed = &reconcile.Membership{}
	default:
		d.placed, err = placeOf(d.kind, record)
	}
	return err
}

func (d *draft) planMembership(p *plan, now *reconcile.Membership) {
	if d.kind.Child != nil {
		p.Next.Child = reconcile.NextMembership(&d.prior, &p.Next, now, slices.Concat(d.told, d.asked.misplaced))
	}
}

// entryWrite is one entry that a claimed child should have.
type entryWrite struct {
	store.Write
	work   *work
	parent string
	// forced says to write it even if it is right, which fails the late write of an instance that was taken for dead.
	forced bool
}

// putChildren brings the entries of claimed children in line with their states.
func (b *batch) putChildren(ctx context.Context, works []*work) error {
	var unread, unseen []*entryWrite
	for _, w := range works {
		m := w.Next.Child
		if m == nil || w.kind.Child == nil {
			continue
		}
		for _, parent := range append([]string{m.Parent}, m.Left...) {
			if parent == "" {
				continue
			}
			e := &entryWrite{childWrite(w.kind, w.id, m, parent), w, parent, w.prior.Interrupted}
			if e.If = e.Key; w.prior.Child == nil && parent == m.Parent {
				unseen = append(unseen, e) // most likely there is none
			} else {
				unread = append(unread, e)
			}
		}
	}
	for len(unread)+len(unseen) > 0 {
		wrong, err := b.readEntries(ctx, unread)
		if err != nil {
			return err
		}
		if unread, err = b.writeEntries(ctx, append(wrong, unseen...)); err != nil {
			return err
		}
		unseen = nil
	}
	return nil
}

// readEntries returns those that must be written, with the sequences to replace.
func (b *batch) readEntries(ctx context.Context, entries []*entryWrite) (wrong []*entryWrite, _ error) {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.Key
	}
	stored, err := b.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		if e.forced || !bytes.Equal(stored[i].Data, e.Data) {
			e.Seq, wrong = stored[i].Seq, append(wrong, e)
		}
	}
	return wrong, nil
}

// writeEntries returns those whose compare-and-set failed.
func (b *batch) writeEntries(ctx context.Context, entries []*entryWrite) (lost []*entryWrite, _ error) {
	// Checked after the sequences were read, so that no entry replaces that of an instance which took over.
	if len(entries) > 0 && !b.Ticket.Held() {
		return nil, queue.ErrLapsed
	}
	writes := make([]store.Write, len(entries))
	for i, e := range entries {
		writes[i] = e.Write
		if w := e.work; !slices.Contains(w.told, e.parent) {
			w.told = append(slices.Clip(w.told), e.parent)
		}
	}
	seqs, err := b.env.State.Put(ctx, writes...)
	for i, e := range entries {
		if seqs[i] == 0 {
			lost = append(lost, e)
		}
	}
	return lost, err
}

// askParents has the parents built again whose children's entries were written.
func (b *batch) askParents(ctx context.Context, works []*work) error {
	var requests []queue.Request
	readers, asked := map[*Kind][]*Kind{}, map[string]bool{}
	for _, w := range works {
		if _, known := readers[w.kind]; !known && len(w.told) > 0 {
			var err error
			if readers[w.kind], err = b.readersOf(ctx, w.kind); err != nil {
				return err
			}
		}
		for _, parent := range w.told {
			for _, reader := range readers[w.kind] {
				if key := reader.Prefix + parent; !asked[key] {
					asked[key], requests = true, append(requests, queue.Request{Key: key, Reason: regroup})
				}
			}
		}
	}
	if len(requests) == 0 {
		return nil
	}
	return b.queue.Enqueue(ctx, 0, requests...)
}

// readersOf returns the types whose Build reads children of a type. One that is not among them yet
// will see every entry that was written before this call.
func (s *Syncer) readersOf(ctx context.Context, children *Kind) (readers []*Kind, _ error) {
	keys := make([]string, len(s.kinds))
	for i, kind := range s.kinds {
		keys[i] = readerKey(children, kind)
	}
	entries, err := s.env.State.GetFresh(ctx, keys...)
	for i, entry := range entries {
		if entry.Seq != 0 {
			readers = append(readers, s.kinds[i])
		}
	}
	return readers, err
}

// enlist stores that the types of works read the children that they want, before they do.
func (s *Syncer) enlist(ctx context.Context, wants []want) error {
	var keys []string
	for _, want := range wants {
		if key := readerKey(want.children, want.work.kind); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	entries, err := s.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	var writes []store.Write
	for i, entry := range entries {
		if entry.Seq == 0 {
			writes = append(writes, store.Write{Key: keys[i]})
		}
	}
	_, err = s.env.State.Put(ctx, writes...)
	return err
}
