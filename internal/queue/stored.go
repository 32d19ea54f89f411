package queue

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/store"
)

// OldestJob returns when the queue's oldest stored request was stored, or the zero time if it has none.
func (q *Queue) OldestJob(ctx context.Context) (time.Time, error) {
	entries, err := q.env.Jobs.Fetch(ctx, store.Query{Next: q.Name + ".asks.>", Seq: 1})
	if err != nil || entries[0].Seq == 0 {
		return time.Time{}, err
	}
	return entries[0].Time, nil
}

// Stored counts the queue's stored requests. Those of a job count until all of them are done.
func (q *Queue) Stored(ctx context.Context) (requests uint64, err error) {
	listing, err := q.env.Jobs.List(ctx, q.Name+".asks.>")
	for _, key := range listing.Keys {
		// A job's key ends in the number of its requests, unless the first release stored it.
		count, _ := strconv.ParseUint(key[strings.LastIndexByte(key, '.')+1:], 10, 32)
		requests += max(count, 1)
	}
	return requests, err
}

// awaitJobs returns true once the queue has a job, or is about to, and false on a stop.
func (q *Queue) awaitJobs(stop context.Context) bool {
	ticker := time.NewTicker(min(q.env.Lease.Interval(), 2*time.Second))
	defer ticker.Stop()
	for {
		if oldest, _ := q.OldestJob(stop); !oldest.IsZero() { // the queues that are not lazy report a failure
			return true
		}
		select {
		case <-q.stored:
			return true
		case <-stop.Done():
			return false
		case <-ticker.C:
		}
	}
}

// Live returns how many keys with live work this instance holds.
func (q *Queue) Live() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.items.working[urgent] + len(q.items.ready[urgent])
}
