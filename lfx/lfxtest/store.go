package lfxtest

import (
	"maps"
	"slices"
	"sync"
)

// Store is what a stand-in holds. Objects are named "type:id", and the last message for one wins.
type Store[T any] struct {
	mu      sync.Mutex
	latest  map[string]T
	live    map[string]bool
	applied map[string]int
	watcher func(object string, value T, live bool)
}

// Get returns the last message applied to an object, and whether that left it live.
func (s *Store[T]) Get(object string) (value T, live bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest[object], s.live[object]
}

// Objects lists the live objects in order.
func (s *Store[T]) Objects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.live))
}

// Applied is how many messages, deletes included, have been applied to an object.
func (s *Store[T]) Applied(object string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applied[object]
}

// Watch has changed called for each message from now on, before it is confirmed.
// It replaces any earlier watcher.
func (s *Store[T]) Watch(changed func(object string, value T, live bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = changed
}

func (s *Store[T]) apply(object string, value T, live bool) {
	s.mu.Lock()
	if s.latest == nil {
		s.latest, s.live, s.applied = map[string]T{}, map[string]bool{}, map[string]int{}
	}
	s.latest[object] = value
	s.applied[object]++
	if s.live[object] = live; !live {
		delete(s.live, object)
	}
	watcher := s.watcher
	s.mu.Unlock()
	if watcher != nil {
		watcher(object, value, live)
	}
}
