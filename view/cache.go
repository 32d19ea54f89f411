package view

import (
	"maps"
	"slices"
	"sync"
)

// On NATS KV a read costs nearly as much as a write, so a view guesses that a model is as it last wrote it,
// and that a create finds none. A guess is only ever the base of a conditional write: if that fails, or there
// is nothing to write, the model is read after all. Databases read in bulk, and would gain little.
const (
	// cacheBytes is for all of a process's views together.
	cacheBytes = 16 << 20
	// maxCachedBytes leaves out large models, a few of which would push out many others.
	maxCachedBytes = 64 << 10

	// maxMissRate is about where the failed writes cost as much as the reads that were saved.
	maxMissRate = 0.2
	// missMemory is about how many guesses the rate goes by.
	missMemory = 500
)

// lastWritten evicts at random, so that a cycle over more models than it holds still finds some.
var lastWritten = struct {
	sync.Mutex
	models map[cacheKey]cached
	bytes  int
}{models: map[cacheKey]cached{}}

type cacheKey struct {
	owner *cache
	id    string
}

// cached is a state as it was stored. Nobody changes it.
type cached struct {
	state   *state
	version uint64
	// size is that of the stored record, and footprint about what the entry takes in memory.
	size, footprint int
}

var noModel = &state{}

// cache is one view's part of lastWritten. A nil cache keeps nothing.
type cache struct {
	// missRate is the share of recent guesses that were of no use, or would have been: other instances write
	// the same models, or the events are duplicates. lastWritten's lock guards it.
	missRate float64
}

// guess gives the drafts what it has for them, and reports whether guesses are worth using.
func (c *cache) guess(drafts []draft) (useful bool) {
	if c == nil {
		return false
	}
	lastWritten.Lock()
	defer lastWritten.Unlock()
	for i := range drafts {
		d := &drafts[i]
		d.guess = lastWritten.models[cacheKey{c, d.id}]
		if d.guess.state == nil && d.changes[0].kind == create {
			d.guess.state = noModel
		}
	}
	return c.missRate <= maxMissRate
}

// learn scores the guesses, and keeps the states that were written.
func (c *cache) learn(drafts []draft) {
	if c == nil {
		return
	}
	lastWritten.Lock()
	defer lastWritten.Unlock()
	for i := range drafts {
		d := &drafts[i]
		if d.guess.state != nil {
			c.missRate *= 1 - 1.0/missMemory
			if !d.saved() || d.guess.version != d.record.Version {
				c.missRate += 1.0 / missMemory
			}
		}
		key := cacheKey{c, d.id}
		lastWritten.bytes -= lastWritten.models[key].footprint
		if d.saved() && d.footprint() <= maxCachedBytes {
			lastWritten.models[key] = cached{d.state, d.result.Version, size(d.record), d.footprint()}
			lastWritten.bytes += d.footprint()
		} else {
			delete(lastWritten.models, key)
		}
	}
	for key, model := range lastWritten.models {
		if lastWritten.bytes <= cacheBytes {
			break
		}
		lastWritten.bytes -= model.footprint
		delete(lastWritten.models, key)
	}
}

// release leaves the room to other views.
func (c *cache) release() {
	lastWritten.Lock()
	defer lastWritten.Unlock()
	for key, model := range lastWritten.models {
		if key.owner == c {
			lastWritten.bytes -= model.footprint
			delete(lastWritten.models, key)
		}
	}
}

func (d *draft) footprint() int {
	const perModel, perField, perMap, perKey = 250, 40, 1000, 100
	bytes := perModel + len(d.id) + size(d.record) + perField*cap(d.state.fields)
	for _, entries := range d.state.keyed {
		bytes += perMap + perKey*len(entries)
	}
	return bytes
}

// clone returns a state that can be changed. Marks and values are replaced, never changed, so they are shared.
func (s *state) clone() *state {
	clone := &state{marks: s.marks, fields: slices.Clone(s.fields), keyed: maps.Clone(s.keyed)}
	for field, entries := range s.keyed {
		clone.keyed[field] = maps.Clone(entries)
	}
	return clone
}
