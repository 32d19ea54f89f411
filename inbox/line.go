package inbox

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/store"
)

const (
	// lineEntries is how much of a line's start is remembered, and cachedEntries how much of all lines.
	lineEntries   = 4096
	cachedEntries = 80_000
	// entriesPerRead is about how many entries the server lists in the time of one read.
	entriesPerRead = 50
	// The server finds a line's newest entry by looking at all of them, and its next by looking at every message
	// since. The first is cheaper up to about shortLine entries.
	shortLine = 200
)

// line is what this instance knows of an ordering key, so that a turn need not list the key's entries.
type line struct {
	key        string
	generation uint64
	// entries is sorted, and has every entry that was stored by the sequence through, unless the line is partial:
	// then it has the lowest. Some may be gone since. Through is 0 before the first listing.
	entries []string
	through uint64
	partial bool
	// length is how many entries it had when it was listed, or the most that it has had since.
	length int
	// turn is the sequence at which the turn named holder, and free says that no pending event had it then.
	turn   uint64
	holder string
	free   bool
}

// lines holds the lines that are not being worked on.
type lines struct {
	mu      sync.Mutex
	byKey   map[string]*line
	entries int
}

// take removes and returns the line of each distinct key.
func (c *lines) take(keys []string, generation uint64) []*line {
	c.mu.Lock()
	defer c.mu.Unlock()
	return mapped(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) *line {
		if l := c.remove(key); l != nil && l.generation == generation {
			return l
		}
		return &line{key: key, generation: generation}
	})
}

func (c *lines) remove(key string) *line {
	l := c.byKey[key]
	if l != nil {
		delete(c.byKey, key)
		c.entries -= len(l.entries) + 1
	}
	return l
}

// keep puts back the lines that are in use, in place of any others if there is no room.
func (c *lines) keep(lines []*line) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range lines {
		c.remove(l.key)
		if l.turn != 0 {
			c.byKey[l.key] = l
			c.entries += len(l.entries) + 1
		}
	}
	for key := range c.byKey {
		if c.entries <= cachedEntries {
			break
		}
		c.remove(key)
	}
}

// leave notes that the event at an entry has ended. If it had the turn, leave returns the next entry that is known.
func (c *lines) leave(key, entry string) (next string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.byKey[key]
	if l == nil || entry == "" || l.holder != entry {
		return ""
	}
	l.free = true
	// Those before it were passed over by another instance, or came late. Either way they stay to be looked at.
	if i, found := slices.BinarySearch(l.entries, entry); found {
		copy(l.entries[1:i+1], l.entries[:i])
		l.entries = l.entries[1:]
		c.entries--
	}
	if len(l.entries) == 0 {
		return ""
	}
	return l.entries[0]
}

// refresh adds to lines the entries that were stored since they were last looked at. It lists a short line that has
// any, and reads those of a long one one by one while that is cheaper.
func (w *worker) refresh(ctx context.Context, lines []*line) error {
	var unlisted, behind []*line
	for _, l := range lines {
		if l.through == 0 {
			unlisted = append(unlisted, l)
		} else {
			behind = append(behind, l)
		}
	}
	for reads := 0; len(behind) > 0; reads++ {
		news, err := w.stream.Fetch(ctx, mapped(behind, func(l *line) store.Query {
			if l.length <= shortLine {
				return store.Query{Last: w.linePrefix(l.key) + ">"}
			}
			return store.Query{Next: w.linePrefix(l.key) + ">", Seq: l.through + 1}
		})...)
		if err != nil {
			return err
		}
		still := behind[:0]
		for i, l := range behind {
			switch {
			case news[i].Seq <= l.through:
				l.through = max(l.through, l.turn) // the stream had got that far before the read
			case l.length <= shortLine, reads > l.length/entriesPerRead:
				unlisted = append(unlisted, l)
			default:
				l.insert(news[i].Key)
				l.through, still = news[i].Seq, append(still, l)
			}
		}
		behind = still
	}
	return w.list(ctx, unlisted)
}

func (l *line) insert(entry string) {
	i, found := slices.BinarySearch(l.entries, entry)
	if found || l.partial && i == len(l.entries) {
		return
	}
	l.entries = slices.Insert(l.entries, i, entry)
	if len(l.entries) > lineEntries {
		l.entries, l.partial = l.entries[:lineEntries], true
	}
	l.length = max(l.length, len(l.entries))
}

func (w *worker) list(ctx context.Context, lines []*line) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, l := range lines {
		group.Go(func() error {
			listing, err := w.stream.List(ctx, w.linePrefix(l.key)+">")
			l.length, l.through = len(listing.Keys), listing.Through
			l.entries, l.partial = slices.Clone(listing.Keys[:min(l.length, lineEntries)]), l.length > lineEntries
			return err
		})
	}
	return group.Wait()
}
