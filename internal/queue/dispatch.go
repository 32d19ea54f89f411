package queue

import (
	"context"
	"sync"
	"time"
)

const (
	// planners is how many batches of a class may be in their CPU-bound start. What arrives
	// meanwhile becomes the next batch, so batches grow with load and a lone event never waits.
	planners = 4
	// recheckEvery is how often a queue that has no room asks again.
	recheckEvery = 20 * time.Millisecond
)

// dispatch starts batches until the queue has drained.
func (q *Queue) dispatch(ctx context.Context, quiet <-chan struct{}) {
	var batches sync.WaitGroup
	defer batches.Wait()
	for wasThrottled := false; ; {
		stopping, finished, throttled := Closed(q.stopping), Closed(quiet), false
		q.mu.Lock()
		if stopping {
			all := Closed(q.hurry) || wasThrottled
			if items := q.items.takeIf(func(item *Item) bool { return all || len(item.Deliveries) == 0 }); len(items) > 0 {
				batches.Go(func() { q.handBack(ctx, items) })
			}
		}
		for _, c := range []class{urgent, background} {
			for q.items.planning[c] < planners && len(q.items.ready[c]) > 0 && q.items.working[c] < q.MaxHeld>>c {
				room := min(q.MaxBatch, q.MaxHeld>>c-q.items.working[c])
				if q.Room != nil {
					room = min(room, q.Room(q.items.working[urgent]+q.items.working[background]))
				}
				if room <= 0 {
					throttled = true
					break
				}
				// A ticket must hold the batch's keys even if JSON escapes every byte.
				if items := q.items.take(c, room, q.maxPayload()/8); len(items) > 0 {
					batch := q.newBatch(c, items)
					batches.Go(func() { batch.run(ctx) })
				}
			}
		}
		finished = finished && q.items.empty()
		q.mu.Unlock()
		if finished {
			return
		}
		var recheck <-chan time.Time
		if throttled {
			recheck = time.After(recheckEvery)
		}
		select {
		case <-q.wake:
		case <-recheck:
		}
		wasThrottled = throttled
	}
}

func (q *Queue) maxPayload() int { return max(int(q.env.JS.Conn().MaxPayload()), 1024) }

// handBack turns work that a stopping queue will not start into jobs, so that nothing waits for a timeout.
func (q *Queue) handBack(ctx context.Context, items []*Item) {
	for _, item := range items {
		for _, request := range item.Requests {
			item.Again(0, request)
		}
		for _, r := range item.receipts {
			if r.feed != nil && r.feed.Reloadable {
				item.Again(0, Request{Key: item.Key})
				break
			}
		}
	}
	stored := q.storeAgain(ctx, items) == nil
	q.release(items, func(r *receipt) {
		if stored && (r.feed.Reloadable || r.feed.Route == nil) {
			r.message.Ack()
		} else {
			r.message.Nak(0)
		}
	})
}

// release frees the keys of items, and answers each message that has no item left.
func (q *Queue) release(items []*Item, answer func(*receipt)) {
	var settled []*receipt
	q.mu.Lock()
	for _, item := range items {
		for _, r := range item.receipts {
			if r.left--; r.left == 0 {
				settled = append(settled, r)
			} else if r.feed != nil {
				r.feed.shrink(r)
			}
		}
	}
	q.mu.Unlock()
	for _, r := range settled {
		if r.feed != nil {
			answer(r)
		}
	}
	q.mu.Lock()
	for _, item := range items {
		q.items.release(item)
	}
	for _, r := range settled {
		if r.feed != nil {
			r.feed.drop(r)
		} else {
			close(r.done)
		}
	}
	q.mu.Unlock()
	q.signal()
}

// Submit queues requests in this process, behind live work. The returned channel is closed once they are
// committed or stored as a job, or the time to drain is up. Only a Task, or a service given to Go, may call it.
func (q *Queue) Submit(requests []Request) <-chan struct{} {
	r := &receipt{done: make(chan struct{})}
	if len(requests) == 0 {
		close(r.done)
	}
	q.mu.Lock()
	for _, request := range requests {
		item := q.items.add(request.Key, background, r)
		item.Requests = append(item.Requests, request)
	}
	q.mu.Unlock()
	q.signal()
	return r.done
}
