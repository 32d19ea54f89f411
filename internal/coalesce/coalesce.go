// Package coalesce makes one request for many concurrent callers.
package coalesce

import (
	"context"
	"slices"
	"sync"
	"time"
)

// timeout bounds a request, which no one caller's context may end.
const timeout = 30 * time.Second

// Group makes one request for all the calls that arrived while the last one was under way.
// So a call is always answered by a request that began after it, and a lone call waits for nothing.
type Group[T any] struct {
	// Request returns an error for each item.
	Request func(ctx context.Context, items []T) []error
	// Rest is the pause after a request.
	Rest time.Duration

	mu      sync.Mutex
	next    *round[T]
	running bool
}

type round[T any] struct {
	items []T
	errs  []error
	done  chan struct{}
}

// Do returns the result of item. If ctx ends first, the request may still be made.
func (g *Group[T]) Do(ctx context.Context, item T) error {
	g.mu.Lock()
	if g.next == nil {
		g.next = &round[T]{done: make(chan struct{})}
	}
	r, n := g.next, len(g.next.items)
	r.items = append(r.items, item)
	if !g.running {
		g.running = true
		go g.run()
	}
	g.mu.Unlock()
	select {
	case <-r.done:
		return r.errs[n]
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group[T]) run() {
	for r := g.take(); r != nil; r = g.take() {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		r.errs = g.Request(ctx, r.items)
		cancel()
		close(r.done)
		time.Sleep(g.Rest)
	}
}

func (g *Group[T]) take() *round[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.next
	g.next, g.running = nil, r != nil
	return r
}

// Func returns a function whose concurrent calls share those of request.
func Func(rest time.Duration, request func(context.Context) error) func(context.Context) error {
	g := &Group[struct{}]{Rest: rest, Request: func(ctx context.Context, calls []struct{}) []error {
		return slices.Repeat([]error{request(ctx)}, len(calls))
	}}
	return func(ctx context.Context) error { return g.Do(ctx, struct{}{}) }
}
