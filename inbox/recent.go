package inbox

import (
	"sync"
	"time"
)

const (
	recentBytes = 4 << 20
	// recentOverhead is about what an event takes in memory apart from its data.
	recentOverhead = 400
	// recentFor ends the wait for an event that went to another instance, or is deep in a backlog.
	recentFor = 5 * time.Second
)

// recent holds the events that this instance has just stored, so that their first try needs no read.
// One may be out of date, which is safe because the first thing done with it is a claim by compare-and-set.
type recent struct {
	mu     sync.Mutex
	events map[string]event
	bytes  int
}

// keep takes as many of events as there is room for. It leaves out those with a place, whose queue is changed before their claim.
func (r *recent) keep(events []*event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []string
	for _, e := range events {
		if size := len(e.data) + recentOverhead; e.Place == nil && r.bytes+size <= recentBytes {
			r.remove(e.key)
			r.events[e.key], r.bytes, keys = *e, r.bytes+size, append(keys, e.key)
		}
	}
	if len(keys) > 0 {
		time.AfterFunc(recentFor, func() { r.take(keys) })
	}
}

// take removes and returns the events of keys. Those that it does not have are left with seq 0.
func (r *recent) take(keys []string) []event {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := make([]event, len(keys))
	for i, key := range keys {
		events[i] = r.remove(key)
	}
	return events
}

func (r *recent) remove(key string) event {
	e, kept := r.events[key]
	if kept {
		delete(r.events, key)
		r.bytes -= len(e.data) + recentOverhead
	}
	return e
}
