// Package entity keeps sinks in step with the records of a KV bucket.
//
// A batch of keys goes through these steps, one file each: read what is stored, load the newest
// revisions, plan by calling the user's functions, claim by compare-and-set, send, and finish.
package entity

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	queueName = "sync"
	batchSize = 500
	maxID     = 1000
	cacheSize = 30_000
	searchFor = 30 * time.Second
)

// Kind is a declared entity, with its Go types erased.
type Kind struct {
	Name, Prefix string
	Decode       func(value []byte) (Record, error)
	Remove       func(*Builder) error
	// Sharing is set for a parent.
	Sharing *Sharing

	counts *telemetry.Type
	texts  logTexts
}

// Record is a decoded revision.
type Record interface {
	Build(context.Context, *Builder) error
	// Shared returns, as JSON, what a parent's children may depend on.
	Shared() (string, error)
}

// Sharing is ratchet.Share on JSON. An empty string is the zero value.
type Sharing struct {
	Malformed func(last string, value []byte) (string, error)
	Revokes   func(old, now string) bool
}

// Syncer runs all entities of an engine on one queue.
type Syncer struct {
	engine *core.Engine
	config core.Config
	env    queue.Env
	log    *slog.Logger
	queue  *queue.Queue

	source *store.Stream
	// markers is nil when there are none.
	markers *store.Stream

	kinds        []*Kind
	lookups      map[string]*Lookup
	dependencies []*dependency.Dependency

	shares *lru.Cache[string, storedShare]
	// planning holds, for each parent in a batch, a channel that closes when its share is up to date.
	planning sync.Map
	// loaded is the bytes read from the source and still held, by urgent and by background batches.
	loaded [2]atomic.Int64

	// payload caches the connection's max_payload, which takes its lock to read.
	payload atomic.Int64

	consumer consumer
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
	s := &Syncer{engine: e, config: e.Config(), env: e.Env(), log: e.Env().Log, lookups: map[string]*Lookup{}, shares: newCache[storedShare]()}
	s.source = store.Bucket(s.env.JS, e.Wire(), s.config.Bucket)
	if s.config.Markers != "" {
		s.markers = store.Bucket(s.env.JS, e.Wire(), s.config.Markers)
	}
	return s
}

func newCache[V any]() *lru.Cache[string, V] {
	cache, _ := lru.New[string, V](cacheSize) // fails only for a size below 1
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
		s.declareQueue()
	}
	kind.counts = s.engine.Declare(core.Type{Name: kind.Name, Kind: "entity", Queue: s.queue})
	kind.texts = newLogTexts(kind.Name)
	s.kinds = append(s.kinds, kind)
	s.engine.Follow(s.filter(kind))
}

func (s *Syncer) declareQueue() {
	switch config := s.config; {
	case config.Bucket == "":
		s.engine.Reject("Config.Bucket is required to sync entities")
	case !store.ValidName(config.Bucket) || !store.ValidName(config.Consumer) || s.markers != nil && !store.ValidName(config.Markers):
		s.engine.Reject("Config.Bucket, Config.Consumer and Config.Markers must each be %s", core.NameRule)
	case config.Markers == config.Bucket:
		s.engine.Reject("Config.Markers must not be the source bucket")
	}
	s.queue = s.engine.NewQueue(queue.Config{
		Name: queueName, MaxBatch: batchSize, Handle: s.handle, Abandon: s.abandon, Paused: s.paused, Search: s.search,
		Tasks: map[string]queue.Task{wakeTask: s.wake, probeTask: s.probe, resyncTask: s.resync},
	})
	s.declareConsumer()
}

func (s *Syncer) paused() bool {
	for _, n := range s.dependencies {
		if n.Down() {
			return true
		}
	}
	return false
}

// search is needed only when no proven key can show that the pause is for a real outage.
func (s *Syncer) search() time.Duration {
	for _, n := range s.dependencies {
		if n.Proven.Load() == nil && n.Down() {
			return searchFor
		}
	}
	return 0
}

// Kinds returns the declared kinds.
func (s *Syncer) Kinds() []*Kind { return s.kinds }

// Queue returns the queue on which the entities run.
func (s *Syncer) Queue() *queue.Queue { return s.queue }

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

// validID reports whether id can be asked for by subject, and can be part of a marker's key.
func validID(id string) bool { return len(id) <= maxID && store.ValidKey(id) }
