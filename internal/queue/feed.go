package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/wire"
)

const (
	pullBytes = 8 << 20
	// Prepare gets more time with each try: a request is lost in a change of leader,
	// but a consumer on a large stream is also slow to create or describe.
	firstPrepareLimit = 5 * time.Second
	lastPrepareLimit  = 5 * time.Minute
	// failedPulls in a row make the instance unready. One or two are usual in a change of leader.
	failedPulls = 3
)

// Source is a pull consumer, with explicit acks, that feeds a queue.
type Source struct {
	Stream, Consumer string
	AckWait          time.Duration
	// Prepare makes sure that the consumer exists. It runs before the first pull and after each failed one,
	// until it works; meanwhile its error keeps the instance unready.
	Prepare func(context.Context) error
	// Route names a message's key, and may pass on what it decoded to find it. A message without
	// a key is acknowledged and dropped. Route runs on one goroutine, in the order of delivery.
	Route func(*intake.Message) (key string, routed any)
	// Reloadable says that a Look at the key does the work of its message, so a stop need leave none unacknowledged.
	Reloadable bool
}

// Consume adds a source. Call it before Run.
func (q *Queue) Consume(source Source) {
	q.sources = append(q.sources, source)
	q.env.Health.Report(consumerPart(source.Consumer), health.ErrStarting)
}

// Sources returns what Consume added.
func (q *Queue) Sources() []Source { return q.sources }

// feed is a running source. The queue's mutex guards it.
type feed struct {
	Source
	held    map[*receipt]int
	items   int
	account account
	freed   chan struct{}
	// largest is about the size of the largest recent message, or 0 before the first.
	largest int
	closed  bool
	// failures counts the pulls that have failed since one worked. Only the feed's goroutine uses it.
	failures int
	// latest is the last delivery, if the consumer had more after it.
	latest *intake.Message
}

// hold counts a message against the feed's room, or hands it back if it came too late.
func (f *feed) hold(r *receipt, items int) bool {
	if f.closed {
		r.message.Nak(0)
		return false
	}
	f.held[r] = items
	f.items += items
	f.account.charge(costOf(len(r.message.Data), items))
	f.account.saw(costOf(len(r.message.Data), items))
	return true
}

func (f *feed) drop(r *receipt) {
	f.items -= f.held[r]
	f.account.charge(-costOf(len(r.message.Data), f.held[r]))
	delete(f.held, r)
	f.wake()
}

// shrink frees the room of one of a job's items, so that a slow item does not keep the whole job's.
func (f *feed) shrink(r *receipt) {
	f.held[r]--
	f.items--
	f.account.charge(-costOf(0, 1))
	f.wake()
}

func (f *feed) wake() {
	select {
	case f.freed <- struct{}{}:
	default:
	}
}

func (q *Queue) takeMessage(f *feed, r *receipt) {
	key, routed := f.Route(r.message)
	if key == "" {
		r.message.Ack()
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if f.latest = r.message; r.message.Pending == 0 {
		f.latest = nil
	}
	f.largest = max(f.largest-f.largest>>8, len(r.message.Data), 1)
	if f.hold(r, 1) {
		item := q.items.add(key, urgent, r)
		item.Deliveries = append(item.Deliveries, Delivery{r.message, routed})
		if q.items.planning[urgent] < planners {
			q.signal()
		}
	}
}

func (q *Queue) startFeed(stop, work context.Context, source Source, take func(*feed, *receipt)) {
	f := &feed{Source: source, held: map[*receipt]int{}, freed: make(chan struct{}, 1)}
	f.account.open(q.env.Budget)
	q.mu.Lock()
	q.feeds = append(q.feeds, f)
	q.mu.Unlock()
	q.producers.Go(func() {
		var puller *intake.Puller
		if q.env.Health.Persist(stop, f.part(), func() (err error) {
			puller, err = intake.Open(q.env.JS, f.Stream, f.Consumer, func(m *intake.Message) {
				f.account.saw(costOf(len(m.Data), 1))
				f.account.arrived.Add(1)
				take(f, &receipt{message: m, feed: f, arrived: time.Now()})
			})
			return err
		}) != nil {
			return
		}
		defer puller.Close()
		for q.prepare(stop, f) {
			q.pull(stop, work, f, puller)
			retry.Sleep(stop, 100*time.Millisecond)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		f.closed = true
	})
}

func (f *feed) part() string {
	if f.Route == nil {
		return jobsPart(f.Consumer)
	}
	return consumerPart(f.Consumer)
}

func consumerPart(name string) string { return "consumer " + name }
func jobsPart(name string) string     { return "jobs of " + name }

func (q *Queue) prepare(stop context.Context, f *feed) bool {
	limit := firstPrepareLimit
	if stop.Err() != nil || q.env.Health.Persist(stop, f.part(), func() error {
		if !q.env.JS.Conn().IsConnected() {
			return wire.ErrDisconnected
		}
		ctx, cancel := q.env.WhileConnected(stop, limit)
		defer cancel()
		err := f.Prepare(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			limit = min(2*limit, lastPrepareLimit)
		}
		return err
	}) != nil {
		return false
	}
	q.env.Health.Report(f.part(), nil)
	return true
}

// pull returns on a stop, or when the consumer needs checking.
func (q *Queue) pull(stop, work context.Context, f *feed, puller *intake.Puller) {
	for stop.Err() == nil {
		count, bytes := q.room(f)
		count, bytes = q.afford(f, count, bytes)
		if count == 0 {
			select {
			case <-time.After(budgetRecheck):
			case <-f.freed:
			case <-stop.Done():
			}
			continue
		}
		q.mu.Lock()
		latest := f.latest
		q.mu.Unlock()
		// A pull runs to its end even in a stop: its messages would wait out their ack wait.
		err := puller.Pull(work, count, bytes)
		q.mu.Lock()
		f.account.settle(min(count, puller.MaxBatch()))
		q.mu.Unlock()
		if err != nil && !errors.Is(err, intake.ErrByteLimit) {
			q.pullFailed(stop, f, err)
			return
		}
		f.failures = 0
		q.env.Health.Report("pulls from "+f.part(), nil)
		q.env.Health.Report("acks to "+f.part(), puller.CheckAcks())
		q.mu.Lock()
		if f.latest == latest {
			f.latest = nil // other instances took the rest
		}
		q.mu.Unlock()
	}
}

func (q *Queue) pullFailed(stop context.Context, f *feed, err error) {
	q.env.Log.Debug("pull failed", "consumer", f.Consumer, "error", err.Error())
	f.failures++
	if f.failures >= failedPulls && stop.Err() == nil {
		q.env.Health.Report("pulls from "+f.part(), err)
	}
}

// room waits for enough to be worth a pull.
func (q *Queue) room(f *feed) (count, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	count, bytes = min(q.MaxHeld-f.items, q.MaxBatch), q.maxPayload()+8<<10
	if f.Route != nil {
		bytes = max(bytes, pullBytes)
	}
	if count <= 0 || count < (q.MaxBatch+3)/4 && f.items > 0 {
		return 0, 0
	}
	if f.Route != nil {
		// Stay clear of the byte limit: reaching it in a first pass skips a key, which then waits for the scan.
		size := cmp.Or(f.largest, q.maxPayload())
		count = min(count, max(bytes/(size+size/4+1024), 1))
	}
	return count, bytes
}

// keepAlive stops held messages from being delivered again while we work on them.
func (q *Queue) keepAlive(drained <-chan struct{}) {
	every := q.jobSource().AckWait / 4
	for _, source := range q.sources {
		every = min(every, source.AckWait/4)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-drained:
			return
		case <-ticker.C:
		}
		var aging []*intake.Message
		q.mu.Lock()
		for _, f := range q.feeds {
			for r := range f.held {
				if time.Since(r.arrived) > f.AckWait/4 {
					aging, r.arrived = append(aging, r.message), time.Now()
				}
			}
		}
		q.mu.Unlock()
		for _, m := range aging {
			m.InProgress()
		}
	}
}
