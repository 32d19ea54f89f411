package entity

import (
	"time"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	recentStates = 2000
	// maxRecentBytes keeps out the state of a parent that shares much, and of its children.
	maxRecentBytes = 2 << 10
)

// remember keeps a committed state, so that the record's next change need not wait for it to be read.
// Only a small batch gains from that, and only a state that leaves nothing to do is safe to build on unread.
func (b *batch) remember(w *work, now time.Time) {
	if len(b.works) > blindLimit || w.ending != claimed || w.seq == 0 {
		return
	}
	if next := &w.Next; !next.Live || next.Dirty || next.Interrupted || next.Reason != "" || b.AwaitsJob(next) {
		return
	}
	if data := store.Encode(&w.Next); len(data) <= maxRecentBytes {
		b.recent.Add(w.key, store.Entry{Data: data, Seq: w.seq, Time: now})
	}
}

// guess readies a work for a blind claim: on the state that this instance left it in, or else as a new record.
// The claim's compare-and-set says whether the guess was right.
func (b *batch) guess(w *work, now reconcile.Time) {
	w.phase = toPlan
	entry, known := b.recent.Get(w.key)
	if !known || entry.Time.Before(b.reader.ConsumerCreated()) {
		return
	}
	b.recent.Remove(w.key)
	w.stored, _ = DecodeState(entry)
	w.seq, w.written = entry.Seq, entry.Time
	w.setPrior(now)
	if b.markers != nil {
		w.marker = markerFor(&w.prior)
	}
}

// dropStaleCaches forgets every sequence once the state stream has been lost or restored.
func (s *Syncer) dropStaleCaches() {
	if now := s.env.State.Generation(); s.generation.Swap(now) != now {
		s.shares.Purge()
		s.recent.Purge()
	}
}
