package proof

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet"
)

// storeKind is how a store is declared.
type storeKind int

const (
	single storeKind = iota
	batched
	// versioned is batched, and refuses a version that is not above the one it has.
	versioned
)

// memoryStore is a sink that the engine calls as a function. A document's key is the subject of its message.
type memoryStore struct {
	name string
	kind storeKind

	mu       sync.Mutex
	held     map[string]string
	versions map[string]uint64
	// taken lists every change that was applied, and largest is the largest batch.
	taken   []ratchet.Change
	largest int
	// trouble, if set, is asked before each change. If it returns an error, the change is not applied.
	trouble func(context.Context, ratchet.Change) error
}

func newStore(name string, kind storeKind) *memoryStore {
	return &memoryStore{name: name, kind: kind, held: map[string]string{}, versions: map[string]uint64{}}
}

type stores []*memoryStore

// declare declares the stores to an engine. They take nothing from one that has crashed.
func (all stores) declare(e *ratchet.Engine, conn *nats.Conn) (sinks []*ratchet.Sink) {
	for _, s := range all {
		take := func(ctx context.Context, c ratchet.Change) error {
			if conn.IsClosed() {
				return nats.ErrConnectionClosed
			}
			return s.take(ctx, c)
		}
		if s.kind == single {
			sinks = append(sinks, ratchet.NewSink(e, s.name, func(ctx context.Context, m ratchet.Message) error {
				return take(ctx, ratchet.Change{Removed: string(m.Data) == gone, Messages: []ratchet.Message{m}})
			}))
			continue
		}
		sinks = append(sinks, ratchet.NewBatchSink(e, s.name, func(ctx context.Context, changes []ratchet.Change) []error {
			s.mu.Lock()
			s.largest = max(s.largest, len(changes))
			s.mu.Unlock()
			results := make([]error, len(changes))
			for i, c := range changes {
				results[i] = take(ctx, c)
			}
			return results
		}))
	}
	return sinks
}

func keyOfChange(c ratchet.Change) string {
	if c.Type != "" {
		return c.Type + "." + c.ID
	}
	return c.Messages[0].Subject
}

func (s *memoryStore) take(ctx context.Context, c ratchet.Change) error {
	s.mu.Lock()
	trouble := s.trouble
	s.mu.Unlock()
	if trouble != nil {
		if err := trouble(ctx, c); err != nil {
			return err
		}
	}
	return s.apply(c)
}

func (s *memoryStore) apply(c ratchet.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := keyOfChange(c)
	if s.kind == versioned && c.Version <= s.versions[key] {
		return ratchet.VersionConflict(s.versions[key])
	}
	s.versions[key], s.taken = c.Version, append(s.taken, c)
	if c.Removed {
		delete(s.held, key)
	} else {
		s.held[key] = string(c.Messages[0].Data)
	}
	return nil
}

func (s *memoryStore) setTrouble(trouble func(context.Context, ratchet.Change) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = trouble
}

var errGateway = errors.New("504 Gateway Timeout")

// applyLate makes the next few changes fail, and take effect all the same a while later.
func (s *memoryStore) applyLate(changes int, after time.Duration) {
	var mu sync.Mutex
	s.setTrouble(func(_ context.Context, c ratchet.Change) error {
		mu.Lock()
		defer mu.Unlock()
		if changes == 0 {
			return nil
		}
		changes--
		time.AfterFunc(after, func() { _ = s.apply(c) }) // a versioned store refuses it
		return errGateway
	})
}

func (s *memoryStore) documents() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.held)
}

// changes returns those that were applied to a key, or to any for "".
func (s *memoryStore) changes(key string) (changes []ratchet.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.taken {
		if key == "" || keyOfChange(c) == key {
			changes = append(changes, c)
		}
	}
	return changes
}
