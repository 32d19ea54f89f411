package lane

import (
	"context"
	"sync"
	"time"
)

const (
	// planners is how many batches of a class may be in their CPU-bound start. What arrives
	// meanwhile becomes the next batch, so batches grow with load and a lone event never waits.
	planners = 4
	// probeEvery paces a paused lane, and searchEvery one that is within its Config.Search.
	probeEvery  = 500 * time.Millisecond
	searchEvery = 30 * time.Millisecond
)

// dispatch starts batches until the lane has drained.
func (l *Lane) dispatch(ctx context.Context, quiet <-chan struct{}) {
	var batches sync.WaitGroup
	defer batches.Wait()
	var probed, pausedSince time.Time
	for {
		paused, stopping, finished := l.Paused(), Closed(l.stopping), Closed(quiet)
		if !paused {
			pausedSince = time.Time{}
		} else if pausedSince.IsZero() {
			pausedSince = time.Now()
		}
		pace := probeEvery
		if paused && l.Search != nil && time.Since(pausedSince) < l.Search() {
			pace = searchEvery
		}
		probe := paused && time.Since(probed) >= pace
		if probe {
			probed = time.Now()
		}
		l.mu.Lock()
		if stopping {
			all := paused || Closed(l.hurry)
			if items := l.queue.takeIf(func(item *Item) bool { return all || len(item.Deliveries) == 0 }); len(items) > 0 {
				batches.Go(func() { l.handBack(ctx, items) })
			}
		}
		for _, c := range []class{urgent, background} {
			for items := l.next(c, paused, probe); len(items) > 0; items = l.next(c, paused, false) {
				batch := l.newBatch(c, items)
				batches.Go(func() { batch.run(ctx) })
			}
		}
		finished = finished && l.queue.empty()
		l.mu.Unlock()
		if finished {
			return
		}
		var recheck <-chan time.Time
		if paused {
			recheck = time.After(pace / 5)
		}
		select {
		case <-l.wake:
		case <-recheck:
		}
	}
}

func (l *Lane) next(c class, paused, probe bool) []*Item {
	room := l.MaxHeld>>c - l.queue.working[c]
	switch {
	case probe:
		return l.queue.takeProbe(c)
	case paused, l.queue.planning[c] >= planners, len(l.queue.ready[c]) == 0:
		return nil
	}
	// A ticket must hold the batch's keys even if JSON escapes every byte.
	return l.queue.take(c, min(l.MaxBatch, room), l.maxPayload()/8)
}

func (l *Lane) maxPayload() int { return max(int(l.env.JS.Conn().MaxPayload()), 1024) }

// handBack turns work that a stopping lane will not start into jobs, so that nothing waits for a timeout.
func (l *Lane) handBack(ctx context.Context, items []*Item) {
	for _, item := range items {
		for _, ask := range item.Asks {
			item.Again(0, ask)
		}
		for _, r := range item.receipts {
			if r.feed != nil && r.feed.Reloadable {
				item.Again(0, Ask{Key: item.Key})
				break
			}
		}
	}
	stored := l.storeAgain(ctx, items) == nil
	l.release(items, func(r *receipt) {
		if stored && (r.feed.Reloadable || r.feed.Route == nil) {
			r.message.Ack()
		} else {
			r.message.Nak(0)
		}
	})
}

// release frees the keys of items, and answers each message that has no item left.
func (l *Lane) release(items []*Item, answer func(*receipt)) {
	var settled []*receipt
	l.mu.Lock()
	for _, item := range items {
		for _, r := range item.receipts {
			if r.left--; r.left == 0 {
				settled = append(settled, r)
			} else if r.feed != nil {
				r.feed.shrink(r)
			}
		}
	}
	l.mu.Unlock()
	for _, r := range settled {
		if r.feed != nil {
			answer(r)
		}
	}
	l.mu.Lock()
	for _, item := range items {
		l.queue.release(item)
	}
	for _, r := range settled {
		if r.feed != nil {
			r.feed.drop(r)
		} else {
			close(r.done)
		}
	}
	l.mu.Unlock()
	l.signal()
}

// Submit queues asks in this process, behind live work. The returned channel is closed once they are
// committed or stored as a job, or the time to drain is up. Only a Task may call it.
func (l *Lane) Submit(asks []Ask) <-chan struct{} {
	r := &receipt{done: make(chan struct{})}
	if len(asks) == 0 {
		close(r.done)
	}
	l.mu.Lock()
	for _, ask := range asks {
		item := l.queue.add(ask.Key, background, r)
		item.Asks = append(item.Asks, ask)
	}
	l.mu.Unlock()
	l.signal()
	return r.done
}

// Offer queues an ask in this process only, as the next probe of a paused lane. It is lost in a crash.
func (l *Lane) Offer(ask Ask) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !Closed(l.stopping) {
		item := l.queue.add(ask.Key, urgent, &receipt{done: make(chan struct{})})
		item.Asks = append(item.Asks, ask)
		l.signal()
	}
}
