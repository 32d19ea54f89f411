package inbox

import (
	"sync"
	"sync/atomic"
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
}

// recentHeld is the bytes that all of a process's inboxes keep, which recentBytes bounds.
var recentHeld atomic.Int64

// keep takes as many of events as there is room for. It leaves out those with a place, whose queue is changed before their claim.
func (r *recent) keep(events []*event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []string
	for _, e := range events {
		if size := len(e.data) + recentOverhead; e.Place == nil && recentHeld.Load()+int64(size) <= recentBytes {
			r.remove(e.key)
			r.events[e.key], keys = *e, append(keys, e.key)
			recentHeld.Add(int64(size))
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
		recentHeld.Add(-int64(len(e.data) + recentOverhead))
	}
	return e
}
