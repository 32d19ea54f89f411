package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// massRemoval is the count of rows above which their removal waits for an operator, if they are also most rows.
const massRemoval = 1000

// removal takes out of the bucket the rows that finished copies did not find.
//
// It writes tombstones, since they keep a position and so refuse a late write. The engine acts on a tombstone
// at once, which is why the rule on mass removals is applied here, before any is written.
type removal struct {
	tables []*tableRemoval
	held   bool
	done   chan struct{}
}

type tableRemoval struct {
	leftovers
	mirror *mirror
	// was is the table's progress when the removal began.
	was  tableProgress
	gone uint64
}

func (r *removal) ended() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.done
}

// startRemoval waits until no table is being copied, so that the rule sees the whole loss.
func (s *session) startRemoval(ctx context.Context) {
	if s.removal != nil {
		return
	}
	var tables []*tableRemoval
	for _, m := range s.mirrors {
		switch {
		case !m.fit():
		case m.Phase == copying:
			return
		case m.Phase == copied || m.Phase == confirmed:
			left := leftovers{prefix: m.prefix, through: m.Through, below: m.Floor, largest: m.Largest}
			tables = append(tables, &tableRemoval{leftovers: left, mirror: m, was: *m.tableProgress})
		}
	}
	if tables == nil {
		return
	}
	r := &removal{tables: tables, done: make(chan struct{})}
	s.removal = r
	s.tasks.Go(func() error {
		if err := r.run(ctx, s.writer); err != nil {
			return err
		}
		close(r.done)
		return nil
	})
}

func (r *removal) run(ctx context.Context, w *writer) error {
	var gone, kept uint64
	heldBefore := false
	for _, t := range r.tables {
		err := w.scan(ctx, t.leftovers, func(entries []store.Entry) error {
			t.gone += uint64(len(entries))
			return nil
		})
		if err != nil {
			return err
		}
		if t.was.Phase != confirmed {
			gone, kept, heldBefore = gone+t.gone, kept+t.was.Kept, heldBefore || t.was.Gone > 0
		}
	}
	// A second copy counts as kept what the first one brought, and that must not stand in for an operator.
	r.held = gone > massRemoval && (gone > kept || heldBefore)
	for _, t := range r.tables {
		if t.gone > 0 && !r.holds(t) {
			if err := w.remove(ctx, t.leftovers); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *removal) holds(t *tableRemoval) bool {
	return r.held && t.gone > 0 && t.was.Phase != confirmed
}

func (r *removal) covers(m *mirror) bool {
	return r != nil && slices.ContainsFunc(r.tables, func(t *tableRemoval) bool { return t.mirror == m })
}

func (s *session) finishRemoval(ctx context.Context) error {
	r := s.removal
	s.removal = nil
	for _, t := range r.tables {
		m := t.mirror
		if r.holds(t) {
			m.Phase, m.Gone = held, t.gone
			s.env.Log.Warn("most rows are gone from the database: their removal waits for the command postgres confirm", "table", m.name, "rows", t.gone)
			continue
		}
		m.Phase, m.Gone = settled, 0
		s.env.Log.Info("copied a table", "table", m.name, "rows", t.was.Copied, "removed", t.gone)
	}
	return s.checkpoint(ctx)
}

// leftovers is the rows of a table that have a position below a given one. None has a sequence above through.
type leftovers struct {
	prefix  string
	through uint64
	below   position
	// xid is the transaction that removed them, if it is known.
	xid     uint64
	largest int
}

func (l leftovers) has(entry store.Entry) bool {
	return entry.Seq != 0 && !entry.Deleted && decodeRow(entry).before(l.below)
}

// remove writes a tombstone over each leftover.
func (w *writer) remove(ctx context.Context, l leftovers) error {
	tombstone := row{position: l.below, kind: deleted, xid: l.xid}
	return w.scan(ctx, l, func(entries []store.Entry) error {
		for len(entries) > 0 {
			writes := make([]store.Write, len(entries))
			for i, entry := range entries {
				writes[i] = conditional(entry.Key, tombstone, entry.Seq)
			}
			seqs, err := w.put(ctx, writes)
			if err != nil {
				return err
			}
			var lost []string
			for i, seq := range seqs {
				if seq == 0 {
					lost = append(lost, writes[i].Key)
				}
			}
			if entries, err = w.newest(ctx, l, lost); err != nil {
				return err
			}
		}
		return nil
	})
}

// newest returns the last entries of those keys that are leftovers.
func (w *writer) newest(ctx context.Context, l leftovers, keys []string) ([]store.Entry, error) {
	entries, err := w.bucket.GetFresh(ctx, keys...)
	return slices.DeleteFunc(entries, func(entry store.Entry) bool { return !l.has(entry) }), err
}

var errScanned = errors.New("the scan has passed the last leftover")

// scan visits the leftovers, in pages.
func (w *writer) scan(ctx context.Context, l leftovers, visit func([]store.Entry) error) error {
	if l.through == 0 {
		return nil
	}
	err := w.bucket.Scan(ctx, l.prefix+">", 1, func(page []store.Entry) error {
		last := page[len(page)-1].Seq
		seqs := map[string]uint64{}
		for _, entry := range page {
			if l.has(entry) {
				seqs[entry.Key] = entry.Seq
			}
		}
		// On a lagging replica, or in a bucket with history, an entry may not be its key's last.
		for keys := range slices.Chunk(slices.Collect(maps.Keys(seqs)), perBatch(l.largest)) {
			entries, err := w.newest(ctx, l, keys)
			if err == nil {
				err = visit(slices.DeleteFunc(entries, func(entry store.Entry) bool { return entry.Seq != seqs[entry.Key] }))
			}
			if err != nil {
				return err
			}
		}
		if last >= l.through {
			return errScanned
		}
		return nil
	})
	if errors.Is(err, errScanned) {
		return nil
	}
	return err
}
