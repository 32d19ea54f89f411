package opensearch

import (
	"context"
	"sync"
	"time"
)

// requestTimeout bounds a request that is not one of the engine's sends.
const requestTimeout = 30 * time.Second

// shared makes one request for all the calls that arrived while the last one was under way.
// So a call is always answered by a request that began after it, and a lone call waits for nothing.
type shared[T any] struct {
	// request returns an error for each item.
	request func(ctx context.Context, items []T) []error
	// rest is the pause after a request.
	rest time.Duration

	mu      sync.Mutex
	next    *round[T]
	running bool
}

type round[T any] struct {
	items []T
	errs  []error
	done  chan struct{}
}

func (s *shared[T]) do(ctx context.Context, item T) error {
	s.mu.Lock()
	if s.next == nil {
		s.next = &round[T]{done: make(chan struct{})}
	}
	r, n := s.next, len(s.next.items)
	r.items = append(r.items, item)
	if !s.running {
		s.running = true
		go s.run()
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.errs[n]
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *shared[T]) run() {
	for r := s.take(); r != nil; r = s.take() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		r.errs = s.request(ctx, r.items)
		cancel()
		close(r.done)
		time.Sleep(s.rest)
	}
}

func (s *shared[T]) take() *round[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.next
	s.next, s.running = nil, r != nil
	return r
}
