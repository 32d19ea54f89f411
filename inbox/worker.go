package inbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	// readBytes bounds the events that are read at once.
	readBytes      = 4 << 20
	defaultPayload = 1 << 20
	maxProblem     = 500
	laterSuffix    = "-v2"
)

type limits struct {
	concurrency, maxFailures int
	rate                     float64
	timeout, retention       time.Duration
}

// worker is an inbox without its type. Each event has a record in the stream, its own or in a page, and while it is
// pending a request in a job, a place on an open ticket, or a place in its key's line.
type worker struct {
	limits
	name   string
	typed  typed
	engine *core.Engine
	env    queue.Env
	// queue is shared with instances of the first release. Later has the requests that those would drop:
	// for events in pages, and for signals, cancels and audits.
	queue, later *queue.Queue
	stream       *store.Stream
	notes        *notes.Store
	counts       *telemetry.Type

	slots     *semaphore.Weighted
	memory    *queue.Allowance
	pace      *rate.Limiter
	adds      group[*arrival]
	runners   runners
	recent    recent
	lines     lines
	cancels   cancels
	opened    atomic.Bool
	lastAdded atomic.Int64

	// stop is the engine's context. It is set before running is closed.
	running chan struct{}
	stop    context.Context //nolint:containedctx // a queue gives its batches only the context that outlasts it
}

func newWorker(engine *core.Engine, name string, typed typed, limits limits) *worker {
	w := &worker{
		limits: limits, name: name, typed: typed,
		engine: engine, env: engine.Env(), stream: engine.NewStream("inbox", jetstream.LimitsPolicy), notes: engine.Notes(),
		slots: semaphore.NewWeighted(int64(limits.concurrency)), memory: engine.Env().Budget.NewAllowance(),
		recent: recent{events: map[string]event{}}, lines: lines{byKey: map[string]*line{}}, runners: make(runners), running: make(chan struct{}),
	}
	if limits.rate > 0 {
		w.pace = rate.NewLimiter(rate.Limit(limits.rate), 1)
	}
	// A flush is for several callers, so none of their contexts ends it. A request that gets no answer does.
	w.adds.flush = func(arrivals []*arrival) error { return w.accept(context.Background(), arrivals) }
	w.queue, w.later = w.newQueue(name), w.newQueue(name+laterSuffix)
	w.counts = engine.Declare(core.Type{Name: name, Kind: "inbox", Queue: w.queue, Explain: w.explain, Events: w})
	engine.Go(func(stop, _ context.Context) {
		w.stop = stop
		close(w.running)
	})
	w.declareAudit()
	return w
}

// partBytes bounds the events that are claimed at once. Every inbox may hold one such part, whatever the others do.
func (w *worker) partBytes() int {
	inboxes := 0
	for _, t := range w.engine.Types() {
		if t.Kind == "inbox" {
			inboxes++
		}
	}
	return readBytes / inboxes
}

// ahead is how many events are claimed ahead of the handler, so that no slot waits for a round trip.
func (l limits) ahead() int { return max(2*l.concurrency, 16) }

func (w *worker) newQueue(name string) (q *queue.Queue) {
	q = w.engine.NewQueue(queue.Config{
		Name: name, Abandon: w.abandon, MaxBatch: min(w.ahead(), pageEvents), MaxHeld: 4 * w.ahead(),
		Handle: func(ctx context.Context, batch *queue.Batch) { w.handle(ctx, q, batch) },
		// A backlog waits for room for a whole batch, since each piece of one would write its page again.
		Room: func(working int) int { return (q.MaxHeld - working) / q.MaxBatch * q.MaxBatch },
	})
	return q
}

// open makes sure that the engine's streams exist, in a process that may never run it.
func (w *worker) open(ctx context.Context) error {
	if w.opened.Load() || queue.Closed(w.running) {
		return nil
	}
	if !store.ValidName(w.name) {
		return retry.Permanent(errors.New("its name must be " + core.NameRule))
	}
	for attempt := 1; ; attempt++ {
		err := w.engine.OpenStreams(ctx)
		if err == nil {
			w.opened.Store(true)
			return nil
		}
		if w.env.JS.Conn().IsClosed() || !retry.Sleep(ctx, retry.Quick.Delay(attempt)) {
			return err
		}
	}
}

// persist repeats f until it works, keeping the instance unready meanwhile. It fails only when ctx ends.
func (w *worker) persist(ctx context.Context, f func() error) error { return w.queue.Persist(ctx, f) }

// failed says which inbox err is about. It returns nil for nil.
func (w *worker) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inbox %s: %w", w.name, err)
}

// roomIn returns how much an event and its steps may take of a message, with room left for a problem and the other fields.
func roomIn(payload int) int { return payload / 8 * 7 }

func clip(reason string) string { return notes.Clip(reason, maxProblem) }

func (w *worker) maxPayload() int {
	if limit := w.env.JS.Conn().MaxPayload(); limit > 0 {
		return int(limit)
	}
	return defaultPayload // until we have connected
}

func (w *worker) ref(status notes.Status, key string) notes.Ref {
	id := store.Text(key)
	if hash, ok := strings.CutPrefix(key, unreadablePrefix); ok {
		id = "unreadable-" + hash
	}
	return notes.Ref{Status: status, Kind: w.name, ID: id}
}

func (w *worker) note(status notes.Status, key, cause, reason string) notes.Note {
	return notes.Note{Ref: w.ref(status, key), Cause: cause, Reason: reason, Queue: w.name, Key: key}
}

func (w *worker) reportDead(ctx context.Context, letter notes.Note) {
	w.counts.Count(telemetry.Dead, 1)
	component.LogDead(ctx, w.env.Log, letter)
}
