// Package queue is a keyed work queue that survives crashes.
//
// Messages from a consumer and requests from durable jobs are merged by key into batches, and a key is in
// one batch at a time within a process. Across processes, a handler claims a key by a compare-and-set that
// names the batch's Ticket. A message or job is acknowledged when all of its keys are committed.
package queue

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// hurryAfter is how long a stopping queue goes on with the messages that it holds.
const hurryAfter = 5 * time.Second

// Env is what all queues of an engine share.
type Env struct {
	JS      jetstream.JetStream
	State   *store.Stream
	Jobs    *store.Stream
	Lease   *lease.Lease
	Tickets *Tickets
	Budget  *Budget
	Health  *health.Board
	Log     *slog.Logger
}

// WhileConnected returns a context for a request that may be slow. It ends after limit, or as soon as the
// connection is lost, since the reply is then lost too.
func (e Env) WhileConnected(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	conn := e.JS.Conn()
	reconnects := conn.Stats().Reconnects
	go func() {
		for conn.IsConnected() && conn.Stats().Reconnects == reconnects && retry.Sleep(ctx, 100*time.Millisecond) {
			continue
		}
		cancel()
	}()
	return ctx, cancel
}

// Config declares a queue.
type Config struct {
	// Name must be one subject token, and fit a consumer's name.
	Name string
	// Handle works on a batch, calls Done for each item, and returns after Commit. ctx outlives
	// the start of a stop, and ends only when the time to drain is up.
	Handle func(ctx context.Context, batch *Batch)
	// Abandon, if set, marks the claims that name a dead instance's ticket as unfinished.
	// They still count as held when it runs; a Recover ask for each key follows.
	Abandon func(ctx context.Context, ticket string, keys []string) error
	// Room, if set, says how many more items may start, given how many are being worked on.
	// It is asked only while some are ready, from one goroutine.
	Room func(working int) int
	// Home, if set, is the queue that recovers the keys of this one's tickets.
	Home *Queue
	// Lazy is for a queue that seldom has jobs: it makes no consumer and no pulls until it has one.
	Lazy bool
	// Tasks are the queue's durable tasks by name.
	Tasks map[string]Task
	// MaxBatch bounds a batch, by default to 1,000 items. MaxHeld bounds the items
	// being worked on, and what is pulled ahead, by default to 4,000.
	MaxBatch, MaxHeld int
}

// Queue is one queue.
type Queue struct {
	Config
	env     Env
	sources []Source
	// services may Submit.
	services []func(stop, work context.Context)
	lastJob  atomic.Uint64

	stopping, hurry chan struct{}
	wake, stored    chan struct{}
	taskSlots       chan struct{}
	// producers are the feeds and tasks, which can add items.
	producers sync.WaitGroup

	mu    sync.Mutex
	items keyed
	feeds []*feed
}

// New returns a queue. It does no I/O.
func New(env Env, config Config) *Queue {
	if config.MaxBatch == 0 {
		config.MaxBatch = 1000
	}
	if config.MaxHeld == 0 {
		config.MaxHeld = 4000
	}
	q := &Queue{
		Config: config, env: env, items: newKeyed(),
		stopping: make(chan struct{}), hurry: make(chan struct{}),
		wake: make(chan struct{}, 1), stored: make(chan struct{}, 1), taskSlots: make(chan struct{}, maxTasks),
	}
	if !config.Lazy {
		env.Health.Report(jobsPart(q.Name), health.ErrStarting)
	}
	env.Tickets.queues[config.Name] = q
	return q
}

// Run works until stop ends, then drains until work ends.
func (q *Queue) Run(stop, work context.Context) {
	for _, source := range q.sources {
		q.startFeed(stop, work, source, q.takeMessage)
	}
	q.producers.Go(func() {
		if !q.Lazy || q.awaitJobs(stop) {
			q.startFeed(stop, work, q.jobSource(), func(f *feed, m *receipt) { q.takeJob(work, f, m) })
		}
	})
	for _, service := range q.services {
		q.producers.Go(func() { service(stop, work) })
	}

	quiet, drained := make(chan struct{}), make(chan struct{})
	var helpers sync.WaitGroup
	helpers.Go(func() { q.keepAlive(drained) })
	helpers.Go(func() {
		<-stop.Done()
		close(q.stopping)
		q.signal()
		select {
		case <-time.After(hurryAfter):
		case <-drained:
		}
		close(q.hurry)
		q.signal()
	})
	helpers.Go(func() {
		q.producers.Wait()
		close(quiet)
		q.signal()
	})
	q.dispatch(work, quiet)
	close(drained)
	helpers.Wait()
}

// Go has Run call service, which may Submit, and wait for it before the queue drains. Call it before Run.
func (q *Queue) Go(service func(stop, work context.Context)) {
	q.services = append(q.services, service)
}

func (q *Queue) home() *Queue { return cmp.Or(q.Home, q) }

// Stopping is closed when a stop begins. Tasks should then return soon.
func (q *Queue) Stopping() <-chan struct{} { return q.stopping }

// Hurry is closed a few seconds into a stop. Handlers should then start nothing new, and ask for the rest Again.
func (q *Queue) Hurry() <-chan struct{} { return q.hurry }

// Closed reports whether a channel such as Stopping is closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Persist repeats a write to our own streams until it works, keeping the instance unready meanwhile.
func (q *Queue) Persist(ctx context.Context, write func() error) error {
	return q.env.Health.Persist(ctx, "state", write)
}
