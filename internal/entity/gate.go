package entity

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
)

// gate waits for the first of the channels that blocked works wait for.
type gate struct {
	watched map[<-chan struct{}]bool
	opened  chan struct{}
	closed  chan struct{}
}

func newGate() *gate {
	return &gate{watched: map[<-chan struct{}]bool{}, opened: make(chan struct{}, 1), closed: make(chan struct{})}
}

// sift returns the works that are not blocked, or no longer.
func (g *gate) sift(works []*work) []*work {
	ready := make([]*work, 0, len(works))
	for _, w := range works {
		if w.stage == blocked && queue.Closed(w.blockedOn) {
			w.stage = toPlan
		}
		if w.stage != blocked {
			ready = append(ready, w)
		} else if !g.watched[w.blockedOn] {
			g.watched[w.blockedOn] = true
			go g.watch(w.blockedOn)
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
	case <-time.After(250 * time.Millisecond):
	}
}

func (g *gate) close() { close(g.closed) }
