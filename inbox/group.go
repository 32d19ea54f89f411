package inbox

import (
	"context"
	"runtime"
	"strings"
	"sync"
)

// group commits what concurrent callers bring. There is no timer: what arrives during one flush is the next.
type group[T any] struct {
	flush func([]T) error

	mu       sync.Mutex
	next     *round[T]
	flushing bool
}

type round[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// commit returns when a flush that has items has ended, or when ctx has.
func (g *group[T]) commit(ctx context.Context, items ...T) error {
	g.mu.Lock()
	if g.next == nil {
		g.next = &round[T]{done: make(chan struct{})}
	}
	r := g.next
	r.items = append(r.items, items...)
	if !g.flushing {
		g.flushing = true
		go g.drain()
	}
	g.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *group[T]) drain() {
	for {
		runtime.Gosched() // callers that are about to join get to
		g.mu.Lock()
		r := g.next
		g.next, g.flushing = nil, r != nil
		g.mu.Unlock()
		if r == nil {
			return
		}
		r.err = g.flush(r.items)
		close(r.done)
	}
}

func mapped[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func lastToken(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

// splitBy cuts items into runs of at most count, whose sizes add up to at most limit unless the run is one item.
func splitBy[T any](items []T, count, limit int, size func(T) int) [][]T {
	var runs [][]T
	for len(items) > 0 {
		n, total := 1, size(items[0])
		for ; n < min(len(items), count); n++ {
			if total += size(items[n]); total > limit {
				break
			}
		}
		runs, items = append(runs, items[:n]), items[n:]
	}
	return runs
}
