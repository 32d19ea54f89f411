package lane

import (
	"context"
	"strconv"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const maxJobAsks = 1000

// job is one message in the jobs stream: some asks, or one run of a task.
// Until it is due it is handed back with a delay, so the server keeps the timer.
type job struct {
	Due  int64  `json:"due,omitempty"` // Unix milliseconds
	Asks []Ask  `json:"asks,omitempty"`
	Task string `json:"task,omitempty"`
	Data []byte `json:"data,omitempty"`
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

// Enqueue stores asks, which come due after delay on any instance. It works on a lane that is not running.
func (l *Lane) Enqueue(ctx context.Context, delay time.Duration, asks ...Ask) error {
	_, err := l.env.Jobs.Put(ctx, l.jobs(delay, asks)...)
	return err
}

func (l *Lane) jobs(delay time.Duration, asks []Ask) []store.Write {
	if len(asks) == 0 {
		return nil
	}
	if len(asks) <= maxJobAsks {
		if data := store.Encode(job{Due: due(delay), Asks: asks}); len(data) <= l.maxPayload()/4 || len(asks) == 1 {
			name := l.env.Lease.Instance + "-" + strconv.FormatUint(l.lastJob.Add(1), 10)
			return []store.Write{{Key: l.Name + ".asks." + name, Data: data}}
		}
	}
	half := min(len(asks)/2, maxJobAsks)
	return append(l.jobs(delay, asks[:half]), l.jobs(delay, asks[half:])...)
}

func (l *Lane) storeAgain(ctx context.Context, items []*Item) error {
	byDelay := map[time.Duration][]Ask{}
	for _, item := range items {
		for _, again := range item.again {
			delay := again.delay
			if delay > time.Second {
				delay = (delay + 99*time.Millisecond).Truncate(100 * time.Millisecond) // fewer, larger jobs
			}
			byDelay[delay] = append(byDelay[delay], again.Ask)
		}
	}
	var writes []store.Write
	for delay, asks := range byDelay {
		writes = append(writes, l.jobs(delay, asks)...)
	}
	return l.Persist(ctx, func() error {
		_, err := l.env.Jobs.Put(ctx, writes...)
		return err
	})
}

// jobSource is the lane's consumer on the jobs stream, which has the lane's name.
func (l *Lane) jobSource() Source {
	ackWait := max(l.env.Lease.Length, time.Second)
	return Source{
		Stream: l.env.Jobs.Name(), Consumer: l.Name, AckWait: ackWait,
		Prepare: func(ctx context.Context) error {
			_, err := l.env.JS.CreateOrUpdateConsumer(ctx, l.env.Jobs.Name(), jetstream.ConsumerConfig{
				Durable: l.Name, FilterSubject: l.env.Jobs.Subject(l.Name + ".>"),
				AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1, MaxAckPending: -1,
			})
			return err
		},
	}
}

func (l *Lane) takeJob(ctx context.Context, f *feed, r *receipt) {
	var j job
	if err := json.Unmarshal(r.message.Data, &j); err != nil || j.Task != "" && l.Tasks[j.Task] == nil {
		l.env.Log.Warn("leaving a job that this version cannot run", "subject", r.message.Subject)
		r.message.Nak(retry.Stored.Max)
		return
	}
	if wait := time.Until(time.UnixMilli(j.Due)); wait > 0 {
		r.message.Nak(wait)
		return
	}
	if j.Task == "" && len(j.Asks) == 0 {
		r.message.Ack()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !f.hold(r, max(1, len(j.Asks))) {
		return
	}
	if j.Task != "" {
		l.producers.Go(func() { l.runTask(ctx, j, r) })
	}
	for _, ask := range j.Asks {
		c := urgent
		if ask.Why == Retry {
			c = background
		}
		item := l.queue.add(ask.Key, c, r)
		item.Asks = append(item.Asks, ask)
	}
	l.signal()
}
