package notes

import (
	"context"
	"errors"
	"sync"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/store"
)

// The counts stand in one key. Whoever writes or removes notes then adds the difference to it, by compare-and-set.
// That is exact but for a crash between the two, or a writer that does not count. So one instance at a time also
// recounts from a listing, the more rarely the more there is to list.
const (
	countsKey     = "counts"
	countsVersion = 1

	restPerNote = time.Millisecond
	// firstCountLimit is how long the instance that began the first count has before another tries.
	firstCountLimit = time.Minute
	// Counts that nobody has checked for overdue are not trusted, unless they are too large for a quick listing.
	overdue      = 30 * time.Second
	quickListing = 10_000
	// listedCauses bounds a recount's memory when every note has a cause of its own.
	listedCauses = 50_000
)

// ErrUncounted says that the first count has not ended.
var ErrUncounted = errors.New("the notes have not been counted yet")

type storedCounts struct {
	Version int `json:"version"`
	Counts
	// Changes rises with each note that is added or removed.
	Changes int64 `json:"changes"`
	// Checked is when the last recount began. Based says that one has ended.
	Checked time.Time `json:"checked"`
	Based   bool      `json:"based"`

	seq uint64
}

// counter holds the changes that are not in the stored counts yet.
type counter struct {
	mu      sync.Mutex
	pending Counts
	changes int64

	// writing lets the batches of one process share a write.
	writing sync.Mutex
	// unfinished says that this process began a recount that failed. Only Recount uses it.
	unfinished bool
}

// counted adds n for each key of a note, and stores that. A failure is left to the next recount.
func (s *Store) counted(ctx context.Context, n int64, keys []string) {
	if len(keys) == 0 {
		return
	}
	c := &s.counter
	c.mu.Lock()
	for _, key := range keys {
		note := parseKey(key)
		c.pending.Of(note.Status).count(note, n)
	}
	c.changes += int64(len(keys))
	c.mu.Unlock()

	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	pending, changes := c.pending, c.changes
	c.pending, c.changes = Counts{}, 0
	c.mu.Unlock()
	if changes > 0 {
		_ = s.update(ctx, func(stored *storedCounts) bool {
			stored.add(pending, 1)
			stored.Changes += changes
			return true
		})
	}
}

func (s *Store) load(ctx context.Context) (storedCounts, error) {
	entries, err := s.state.GetFresh(ctx, countsKey)
	if err != nil {
		return storedCounts{}, err
	}
	var stored storedCounts
	if json.Unmarshal(entries[0].Data, &stored) != nil || stored.Version != countsVersion {
		stored = storedCounts{Version: countsVersion} // they can be counted again
	}
	stored.seq = entries[0].Seq
	return stored, nil
}

// update stores what change makes of the counts, unless it returns false.
func (s *Store) update(ctx context.Context, change func(*storedCounts) bool) error {
	for range 50 {
		stored, err := s.load(ctx)
		if err != nil || !change(&stored) {
			return err
		}
		stored.trim(keptCauses)
		seqs, err := s.state.Put(ctx, store.Write{Key: countsKey, Data: store.Encode(stored), If: countsKey, Seq: stored.seq})
		if err != nil || seqs[0] != 0 {
			return err
		}
	}
	return errors.New("other instances keep changing the counts")
}

// StoredCounts returns the counts with one read, or ErrUncounted.
func (s *Store) StoredCounts(ctx context.Context) (Counts, error) {
	stored, err := s.load(ctx)
	if err == nil && !stored.Based {
		err = ErrUncounted
	}
	return stored.Counts, err
}

// Counts is StoredCounts that also works when no instance keeps them, by a listing.
func (s *Store) Counts(ctx context.Context) (Counts, error) {
	stored, err := s.load(ctx)
	if err != nil || stored.Based && (time.Since(stored.Checked) < overdue || stored.total() > quickListing) {
		return stored.Counts, err
	}
	return s.countListing(ctx)
}

func (s *Store) countListing(ctx context.Context) (counts Counts, _ error) {
	err := s.state.Each(ctx, "note.*.*.*.*", func(key string) {
		note := parseKey(key)
		tally := counts.Of(note.Status)
		tally.count(note, 1)
		if len(tally.Causes) > listedCauses {
			tally.trim(listedCauses / 10)
		}
	})
	counts.trim(keptCauses)
	return counts, err
}

// Recount corrects the counts from a listing, unless any instance has done so lately: within rest,
// or longer for many notes. Call it from one goroutine.
func (s *Store) Recount(ctx context.Context, rest time.Duration) error {
	var before storedCounts
	var due bool
	err := s.update(ctx, func(stored *storedCounts) bool {
		wait := max(rest, time.Duration(stored.total())*restPerNote)
		if !stored.Based {
			wait = firstCountLimit
		}
		due = time.Since(stored.Checked).Abs() >= wait || s.counter.unfinished && !stored.Based
		stored.Checked = time.Now()
		before = *stored
		return due
	})
	s.counter.unfinished = due
	if err != nil || !due {
		return err
	}
	listed, err := s.countListing(ctx)
	if err != nil {
		return err
	}
	err = s.update(ctx, func(stored *storedCounts) bool {
		stored.correct(before, listed)
		return true
	})
	s.counter.unfinished = err != nil
	return err
}

// correct takes in a listing that began when the counts were as before. It may or may not have seen
// the changes since then, so a difference that those can explain corrects nothing.
func (c *storedCounts) correct(before storedCounts, listed Counts) {
	var drift Counts
	drift.add(listed, 1)
	drift.add(before.Counts, -1)
	meanwhile := c.Changes - before.Changes
	for _, status := range []Status{Waiting, Dead} {
		switch tally := c.Of(status); {
		case !c.Based, meanwhile <= 0, drift.Of(status).Total() > meanwhile:
			tally.add(*drift.Of(status), 1)
		case !tally.Complete():
			tally.add(Tally{Causes: drift.Of(status).Causes}, 1)
		}
	}
	c.Based = true
}
