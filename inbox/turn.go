package inbox

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// holder is the pending event that stands at an entry.
type holder struct {
	entry   string
	request queue.Request
	// idle says that it is neither claimed nor waiting for its time.
	idle bool
}

// advance gives the turn of each key to its lowest pending event, unless a pending event has it, and returns
// the holders by key. It works on all keys together, so that they share their round trips.
// Known has events that need not be read again.
func (w *worker) advance(ctx context.Context, keys []string, known map[string]*event) (map[string]holder, error) {
	lines := w.lines.take(keys, w.stream.Generation())
	holders := map[string]holder{}
	for open := slices.Clone(lines); len(open) > 0; {
		if err := w.readTurns(ctx, open, known, holders); err != nil {
			return nil, err
		}
		open = slices.DeleteFunc(open, func(l *line) bool { return !l.free })
		if err := w.refresh(ctx, open); err != nil {
			return nil, err
		}
		heads, err := w.findHeads(ctx, open, known)
		if err != nil {
			return nil, err
		}
		if open, err = w.grant(ctx, open, heads, holders); err != nil {
			return nil, err
		}
	}
	w.lines.keep(lines)
	return holders, nil
}

// readTurns finds out which lines are free, and puts the holders of the others in holders.
func (w *worker) readTurns(ctx context.Context, lines []*line, known map[string]*event, holders map[string]holder) error {
	lines = slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return l.free })
	if len(lines) == 0 {
		return nil
	}
	turns, err := w.stream.GetFresh(ctx, mapped(lines, func(l *line) string { return w.turnKey(l.key) })...)
	if err != nil {
		return err
	}
	var entries []string
	for i, l := range lines {
		l.turn, l.holder = turns[i].Seq, string(turns[i].Data)
		if l.turn != 0 {
			entries = append(entries, l.holder)
		}
	}
	standing, err := w.whoStands(ctx, entries, known)
	for _, l := range lines {
		h, held := standing[l.holder]
		l.free = !held
		if held {
			holders[l.key] = h
		}
	}
	return err
}

// whoStands returns, by entry, the events that are still pending at entries.
func (w *worker) whoStands(ctx context.Context, entries []string, known map[string]*event) (map[string]holder, error) {
	standing := map[string]holder{}
	note := func(e *event) {
		if e.pending() && e.Place != nil {
			entry := w.entryKey(e)
			standing[entry] = holder{entry, requestFor(e, queue.Look), e.Ticket == "" && e.Due == 0}
		}
	}
	var unknown []string
	for _, entry := range entries {
		if e := known[lastToken(entry)]; e != nil && w.standsAt(e, entry) {
			note(e)
		} else {
			unknown = append(unknown, lastToken(entry))
		}
	}
	slices.Sort(unknown)
	for part := range slices.Chunk(slices.Compact(unknown), unsizedRead) {
		events, err := w.readOwn(ctx, part...)
		if err != nil {
			return nil, err
		}
		for i := range events {
			note(&events[i])
		}
	}
	return standing, nil
}

// findHeads returns the lowest pending event of each line that has one. On the way it clears out the entries of
// events that have ended, more at a time the more it meets. An event never returns to an entry: see replay.
func (w *worker) findHeads(ctx context.Context, lines []*line, known map[string]*event) (map[*line]holder, error) {
	heads := map[*line]holder{}
	lines = slices.Clone(lines)
	for width := 1; len(lines) > 0; width = min(2*width, unsizedRead) {
		var entries, stale []string
		for _, l := range lines {
			entries = append(entries, l.entries[:min(width, len(l.entries))]...)
		}
		standing, err := w.whoStands(ctx, entries, known)
		if err != nil {
			return nil, err
		}
		for _, l := range lines {
			for range min(width, len(l.entries)) {
				if h, stands := standing[l.entries[0]]; stands {
					heads[l] = h
					break
				}
				stale, l.entries = append(stale, l.entries[0]), l.entries[1:]
			}
		}
		if err := w.remove(ctx, stale...); err != nil {
			return nil, err
		}
		if err := w.list(ctx, slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return len(l.entries) > 0 || !l.partial })); err != nil {
			return nil, err
		}
		lines = slices.DeleteFunc(lines, func(l *line) bool { return heads[l].entry != "" || len(l.entries) == 0 })
	}
	return heads, nil
}

// grant writes the turns of free lines, deletes those of empty ones, and returns the lines that need another look.
func (w *worker) grant(ctx context.Context, lines []*line, heads map[*line]holder, holders map[string]holder) (again []*line, _ error) {
	var granted []*line
	var writes []store.Write
	var spent []uint64
	for _, l := range lines {
		if head, ok := heads[l]; ok {
			key := w.turnKey(l.key)
			granted, writes = append(granted, l), append(writes, store.Write{Key: key, If: key, Seq: l.turn, Data: []byte(head.entry)})
		} else if l.turn != 0 {
			again, spent = append(again, l), append(spent, l.turn)
			l.turn = 0
		}
	}
	if _, err := w.stream.Delete(ctx, spent...); err != nil {
		return nil, err
	}
	seqs, err := w.stream.Put(ctx, writes...)
	if err != nil {
		return nil, err
	}
	for i, l := range granted {
		l.turn, l.holder, l.free = seqs[i], heads[l].entry, false
		if l.turn == 0 {
			again = append(again, l)
		} else {
			holders[l.key] = heads[l]
		}
	}
	return again, nil
}
