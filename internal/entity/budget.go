package entity

import (
	"sync/atomic"
	"time"
)

// What the batches of one queue may hold, of values read from the source and of messages built.
const (
	maxLoaded = 8 << 20
	maxBuilt  = 12 << 20
)

// budget counts those bytes. A decoded record is held only while it is built.
type budget struct{ loaded, built, children atomic.Int64 }

func (b *budget) holdLoaded(w *work, bytes int) {
	w.loaded += bytes
	b.loaded.Add(int64(bytes))
}

// releasePlan drops the work's plan, and its messages with it.
func (b *budget) releasePlan(w *work) {
	if w.built > 0 {
		b.built.Add(-int64(w.built))
	}
	w.built, w.plan = 0, nil
}

// release drops all that the work holds.
func (b *budget) release(w *work) {
	b.releasePlan(w)
	b.releaseChildren(w)
	if w.loaded > 0 {
		b.loaded.Add(-int64(w.loaded))
		w.loaded, w.newest, w.older, w.confirmed = 0, nil, nil, false
	}
}

// moment returns a channel that closes when the budget is worth another look.
func moment() <-chan struct{} {
	over := make(chan struct{})
	time.AfterFunc(10*time.Millisecond, func() { close(over) })
	return over
}
