// Package entity keeps sinks in step with the records of a KV bucket.
//
// It does the I/O around package reconcile, which decides, and package deliver, which sends. A batch of keys goes
// through these steps, one file each: read what is stored, load the newest revisions, plan by calling the user's
// functions, claim by compare-and-set, send, and commit.
package entity

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/bucket"
	"github.com/ratchet/ratchet/internal/coalesce"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	queueName = "sync"
	batchSize = 500
	// maxHeld bounds the records in hand, each of which takes about 5 KB besides its value and its messages.
	maxHeld   = 5 * batchSize
	maxID     = 1000
	cacheSize = 30_000
)

// Kind is a declared entity, with its Go types erased.
type Kind struct {
	Name, Prefix string
	Decode       func(value []byte) (Record, error)
	// Unfilled names the fields that a row with these columns leaves empty. It is nil with a user's decoder.
	Unfilled func(columns []string) []string
	// Remove and Observe may be nil.
	Remove  func(*Builder) error
	Observe func(context.Context, Event)
	// Sharing is set for a parent.
	Sharing *Sharing
	// Child is set for a type that its parents read.
	Child *Child

	counts *telemetry.Type
	span   string
}

// Record is a decoded revision.
type Record interface {
	Build(context.Context, *Builder) error
	// Shared returns, as JSON, what a parent's children may depend on.
	Shared() (string, error)
}

// Sharing is ratchet.Share on JSON. An empty string is the zero value. Neither function panics.
type Sharing struct {
	Malformed func(last string, value []byte) (string, error)
	Revokes   func(old, now string) bool
}

// Syncer runs all entities of an engine.
type Syncer struct {
	engine *core.Engine
	config core.Config
	env    queue.Env
	log    *slog.Logger

	reader *bucket.Reader
	source *store.Stream
	// markers is nil when there are none.
	markers *store.Stream

	kinds   []*Kind
	sinks   []*Sink
	lookups []*Lookup

	// queue takes the source's changes. Each backlog holds the keys that wait for one sink, lookup or slow Build.
	queue      *queue.Queue
	backlogs   []*backlog
	slowBuilds *backlog

	shares *lru.Cache[string, storedShare]
	recent *lru.Cache[string, store.Entry]
	// generation is that of the state stream which those two caches were filled from.
	generation atomic.Uint64
	crowds     crowds
	// planning holds, for each parent in a batch, a channel that closes when its share is up to date.
	planning sync.Map
	// stuck holds the key and revision of each call of user code that was given up on, and has yet to return.
	stuck sync.Map
	// payload caches the connection's max_payload, which takes its lock to read.
	payload atomic.Int64
	notice  atomic.Pointer[Notice]
	mended  [findings]atomic.Uint64
	// waiters are the callers of Await.
	waiters coalesce.Group[*waiter]
}

// Of returns the engine's syncer, which it declares on first use.
func Of(e *core.Engine) *Syncer { return core.Extension(e, newSyncer) }

// Declared returns the engine's syncer, or nil if it has no entities.
func Declared(e *core.Engine) *Syncer {
	if s := core.Extension[*Syncer](e, nil); s != nil && len(s.kinds) > 0 {
		return s
	}
	return nil
}

func newSyncer(e *core.Engine) *Syncer {
	s := &Syncer{engine: e, config: e.Config(), env: e.Env(), log: e.Env().Log, crowds: newCrowds()}
	s.shares, s.recent = newCache[storedShare](cacheSize), newCache[store.Entry](recentStates)
	s.reader = bucket.NewReader(e)
	s.source = s.reader.Stream
	if s.config.Markers != "" {
		s.markers = store.Bucket(s.env.JS, e.Wire(), s.config.Markers)
		s.reader.Needs = s.markers
	}
	s.notice.Store(&Notice{})
	s.waiters.Request, s.waiters.Rest = s.answerWaiters, waiterRest
	s.slowBuilds = s.addBacklog(&backlog{name: "builds=slow", slow: true})
	return s
}

func newCache[V any](size int) *lru.Cache[string, V] {
	cache, _ := lru.New[string, V](size) // fails only for a size below 1
	return cache
}

// Add declares a kind.
func (s *Syncer) Add(kind *Kind) {
	if !strings.HasSuffix(kind.Prefix, ".") || !store.ValidKey(kind.Prefix+"id") {
		s.engine.Reject("the Prefix %q of entity %s must be the start of a KV key, ending in a dot", kind.Prefix, kind.Name)
	}
	for _, other := range s.kinds {
		if strings.HasPrefix(kind.Prefix, other.Prefix) || strings.HasPrefix(other.Prefix, kind.Prefix) {
			s.engine.Reject("the prefixes of entities %s and %s overlap", other.Name, kind.Name)
		}
	}
	if s.queue == nil {
		s.declareQueues()
	}
	kind.counts = s.engine.Declare(core.Type{Name: kind.Name, Kind: "entity", Queue: s.queue})
	kind.span = "sync " + kind.Name
	s.kinds = append(s.kinds, kind)
	s.reader.Follow(kind.Prefix)
}

func (s *Syncer) declareQueues() {
	switch config := s.config; {
	case config.Bucket == "":
		s.engine.Reject("Config.Bucket is required to sync entities")
	case !store.ValidName(config.Bucket) || !store.ValidName(config.Consumer) || s.markers != nil && !store.ValidName(config.Markers):
		s.engine.Reject("Config.Bucket, Config.Consumer and Config.Markers must each be %s", core.NameRule)
	case config.Markers == config.Bucket:
		s.engine.Reject("Config.Markers must not be the source bucket")
	}
	var live, background budget
	s.queue = s.engine.NewQueue(queue.Config{
		Name: queueName, MaxBatch: batchSize, MaxHeld: maxHeld, Abandon: s.abandon,
		Tasks: map[string]queue.Task{wakeTask: s.wake, probeTask: s.askAgain},
		Handle: func(ctx context.Context, items *queue.Batch) {
			if items.Background {
				s.handle(ctx, items, nil, &background)
			} else {
				s.handle(ctx, items, nil, &live)
			}
		},
	})
	s.reader.Feed(s.queue)
	for _, b := range s.backlogs {
		s.open(b)
	}
	s.addGauges()
}

// Kinds returns the declared kinds.
func (s *Syncer) Kinds() []*Kind { return s.kinds }

// Queue returns the queue that takes the source's changes.
func (s *Syncer) Queue() *queue.Queue { return s.queue }

// Reader returns the reader of the source.
func (s *Syncer) Reader() *bucket.Reader { return s.reader }

// Route returns the kind and ID of a source key, or nil.
func (s *Syncer) Route(key string) (*Kind, string) {
	for _, kind := range s.kinds {
		if id, ok := strings.CutPrefix(key, kind.Prefix); ok {
			return kind, id
		}
	}
	return nil, ""
}

// Kind returns the kind of that name, or nil.
func (s *Syncer) Kind(name string) *Kind {
	for _, kind := range s.kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// Prefixes returns the prefixes of the named kinds, or of all for none. It leaves out a name that is not declared.
func (s *Syncer) Prefixes(names []string) (prefixes []string) {
	for _, kind := range s.kinds {
		if len(names) == 0 || slices.Contains(names, kind.Name) {
			prefixes = append(prefixes, kind.Prefix)
		}
	}
	return prefixes
}

// validID reports whether id can be asked for by subject, and can be part of a marker's key.
func validID(id string) bool { return len(id) <= maxID && store.ValidKey(id) }
