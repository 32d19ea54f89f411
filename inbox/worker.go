package inbox

import (
	"context"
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
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	// readBytes bounds the events that are read at once, and heldBytes those that an inbox has in memory.
	readBytes = 4 << 20
	heldBytes = 32 << 20
)

type limits struct {
	concurrency, maxFailures int
	rate                     float64
	timeout, retention       time.Duration
}

// worker is an inbox without its type. Each event has a record in the stream, and while it is pending
// an ask in one of the queue's jobs, a place on an open ticket, or a place in its key's queue.
type worker struct {
	limits
	name   string
	typed  typed
	engine *core.Engine
	env    queue.Env
	queue  *queue.Queue
	stream *store.Stream
	notes  *notes.Store
	counts *telemetry.Type

	slots, memory *semaphore.Weighted
	pace          *rate.Limiter
	adds          group[*arrival]
	recent        recent
	lastAdded     atomic.Int64

	// stop and work are the engine's contexts. They are set before running is closed.
	running    chan struct{}
	stop, work context.Context //nolint:containedctx // Add runs on its caller's goroutine but for the engine's lifetime
}

func newWorker(engine *core.Engine, name string, typed typed, limits limits) *worker {
	w := &worker{
		limits: limits, name: name, typed: typed,
		engine: engine, env: engine.Env(), stream: engine.NewStream("inbox", jetstream.LimitsPolicy), notes: engine.Notes(),
		slots: semaphore.NewWeighted(int64(limits.concurrency)), memory: semaphore.NewWeighted(heldBytes),
		recent: recent{events: map[string]event{}}, running: make(chan struct{}),
	}
	if limits.rate > 0 {
		w.pace = rate.NewLimiter(rate.Limit(limits.rate), 1)
	}
	w.adds.flush = w.flushAdds
	// Claims are made ahead of the handler, so that no slot waits for a round trip.
	ahead := max(2*limits.concurrency, 16)
	w.queue = engine.NewQueue(queue.Config{Name: name, Handle: w.handle, Abandon: w.abandon, MaxBatch: min(ahead, 1000), MaxHeld: 4 * ahead})
	w.counts = engine.Declare(core.Type{Name: name, Kind: "inbox", Queue: w.queue, Explain: w.explain})
	engine.Go(func(stop, work context.Context) {
		w.stop, w.work = stop, work
		close(w.running)
	})
	return w
}

func (w *worker) maxPayload() int {
	if limit := w.env.JS.Conn().MaxPayload(); limit > 0 {
		return int(limit)
	}
	return 1 << 20 // the server's default, until we have connected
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
