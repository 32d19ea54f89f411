package queue

import (
	"cmp"
	"context"
	"strconv"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const maxJobRequests = 1000

// job is one message in the jobs stream: some requests, or one run of a task.
// Until it is due it is handed back with a delay, so the server keeps the timer.
type job struct {
	Due      int64     `json:"due,omitempty"` // Unix milliseconds
	Requests []Request `json:"asks,omitempty"`
	Task     string    `json:"task,omitempty"`
	Data     []byte    `json:"data,omitempty"`
}

func due(delay time.Duration) int64 {
	if delay <= 0 {
		return 0
	}
	at := time.Now().Add(delay)
	if delay > 10*time.Second {
		// The server scans all sleeping jobs whenever one comes due, so let them come due together.
		at = at.Add(time.Second).Truncate(time.Second)
	}
	return at.UnixMilli() + 1
}

// Enqueue stores requests, which come due after delay on any instance. It works on a queue that is not running.
func (q *Queue) Enqueue(ctx context.Context, delay time.Duration, requests ...Request) error {
	_, err := q.env.Jobs.Put(ctx, q.jobs(delay, requests)...)
	return err
}

func (q *Queue) jobs(delay time.Duration, requests []Request) []store.Write {
	if len(requests) == 0 {
		return nil
	}
	select {
	case q.stored <- struct{}{}:
	default:
	}
	if len(requests) <= maxJobRequests {
		if data := store.Encode(job{Due: due(delay), Requests: requests}); len(data) <= q.maxPayload()/4 || len(requests) == 1 {
			name := q.env.Lease.Instance + "-" + strconv.FormatUint(q.lastJob.Add(1), 10) + "." + strconv.Itoa(len(requests))
			return []store.Write{{Key: q.Name + ".asks." + name, Data: data}}
		}
	}
	half := min(len(requests)/2, maxJobRequests)
	return append(q.jobs(delay, requests[:half]), q.jobs(delay, requests[half:])...)
}

func (q *Queue) storeAgain(ctx context.Context, items []*Item) error {
	type group struct {
		on    *Queue
		delay time.Duration
	}
	groups := map[group][]Request{}
	for _, item := range items {
		for _, again := range item.again {
			g := group{cmp.Or(again.on, q), again.delay}
			if g.delay > 100*time.Millisecond {
				g.delay = (g.delay + 100*time.Millisecond - 1).Truncate(100 * time.Millisecond) // fewer, larger jobs
			}
			groups[g] = append(groups[g], again.Request)
		}
	}
	var writes []store.Write
	for g, requests := range groups {
		writes = append(writes, g.on.jobs(g.delay, requests)...)
	}
	return q.Persist(ctx, func() error {
		_, err := q.env.Jobs.Put(ctx, writes...)
		return err
	})
}

// jobSource is the queue's consumer on the jobs stream, which has the queue's name.
func (q *Queue) jobSource() Source {
	ackWait := max(q.env.Lease.Length, time.Second)
	return Source{
		Stream: q.env.Jobs.Name(), Consumer: q.Name, AckWait: ackWait,
		Prepare: func(ctx context.Context) error {
			_, err := intake.WithinLimits(ctx, q.env.JS.CreateOrUpdateConsumer, q.env.Jobs.Name(), jetstream.ConsumerConfig{
				Durable: q.Name, FilterSubject: q.env.Jobs.Subject(q.Name + ".>"),
				AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1, MaxAckPending: -1,
			})
			return err
		},
	}
}

func (q *Queue) takeJob(ctx context.Context, f *feed, r *receipt) {
	var j job
	if err := json.Unmarshal(r.message.Data, &j); err != nil || j.Task != "" && q.Tasks[j.Task] == nil {
		q.env.Log.Warn("leaving a job that this version cannot run", "subject", r.message.Subject)
		r.message.Nak(retry.Stored.Max)
		return
	}
	if wait := time.Until(time.UnixMilli(j.Due)); wait > 0 {
		r.message.Nak(wait)
		return
	}
	if j.Task == "" && len(j.Requests) == 0 {
		r.message.Ack()
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !f.hold(r, max(1, len(j.Requests))) {
		return
	}
	if j.Task != "" {
		q.producers.Go(func() { q.runTask(ctx, j, r) })
	}
	for _, request := range j.Requests {
		c := urgent
		if request.Reason == Retry {
			c = background
		}
		item := q.items.add(request.Key, c, r)
		item.Requests = append(item.Requests, request)
	}
	q.signal()
}
