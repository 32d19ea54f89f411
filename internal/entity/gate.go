package entity

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
)

// gate waits for the first of the channels that paused works wait for.
type gate struct {
	// patience is how long a work waits for a lookup or a parent.
	patience time.Duration
	watched  map[<-chan struct{}]bool
	opened   chan struct{}
	closed   chan struct{}
}

func newGate(patience time.Duration) *gate {
	return &gate{patience: patience, watched: map[<-chan struct{}]bool{}, opened: make(chan struct{}, 1), closed: make(chan struct{})}
}

// sift returns the works that are not paused, or no longer.
func (g *gate) sift(works []*work) []*work {
	ready := make([]*work, 0, len(works))
	for _, w := range works {
		switch {
		case w.phase != paused:
		case queue.Closed(w.pausedOn):
			w.phase = toPlan
		case !w.impatient && !w.pausedSince.IsZero() && time.Since(w.pausedSince) > g.patience:
			w.phase, w.impatient = toPlan, true
		case !g.watched[w.pausedOn]:
			g.watched[w.pausedOn] = true
			go g.watch(w.pausedOn)
		}
		if w.phase != paused {
			ready = append(ready, w)
		}
	}
	return ready
}

func (g *gate) watch(c <-chan struct{}) {
	select {
	case <-c:
	case <-g.closed:
	}
	select {
	case g.opened <- struct{}{}:
	default:
	}
}

// wait returns when a sift may find more, and now and then besides.
func (g *gate) wait(ctx context.Context) {
	select {
	case <-g.opened:
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

func (g *gate) close() { close(g.closed) }
