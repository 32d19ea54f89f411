package entity

import (
	"context"
	"sync"
	"time"
)

// guardTick is how long calls may make no progress before more of them run side by side.
const guardTick = 25 * time.Millisecond

// guarded runs call for each of n indexes, and waits for none longer than limit: user code may never return.
// The calls run one after another for as long as they are quick. It returns the results, with nil for each call
// that it gave up on. Such a call's context ends; stuck is told of it, and returns what to run when it has returned.
func guarded[T any](ctx context.Context, n int, limit time.Duration, call func(context.Context, int) *T, stuck func(i int) (returned func())) []*T {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	g := &guard[T]{results: make([]*T, n), running: map[int]time.Time{}, returned: map[int]func(){}, done: make(chan struct{})}
	if n == 0 {
		return nil
	}
	run := func() {
		for i := g.next(-1, nil); i >= 0; {
			i = g.next(i, call(ctx, i))
		}
	}
	go run()
	ticker := time.NewTicker(guardTick)
	defer ticker.Stop()
	for workers, before := 1, 0; ; {
		select {
		case <-g.done:
			return g.results
		case <-ticker.C:
		}
		finished, left, over := g.check(ctx, limit, stuck)
		if over {
			return g.results
		}
		if finished-before < workers { // on the whole, each call takes longer than a tick
			for range min(workers, left) {
				go run()
				workers++
			}
		}
		before = finished
	}
}

type guard[T any] struct {
	mu       sync.Mutex
	results  []*T
	started  int
	finished int
	// running holds when each call was first seen to be running, or the zero time.
	running  map[int]time.Time
	returned map[int]func()
	over     bool
	done     chan struct{}
}

// next takes the result of call i, if i is not negative, and returns the next index or -1.
func (g *guard[T]) next(i int, result *T) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over {
		if returned := g.returned[i]; returned != nil {
			returned()
		}
		return -1
	}
	if i >= 0 {
		g.results[i] = result
		delete(g.running, i)
		g.finished++
	}
	if g.finished == len(g.results) {
		g.over = true
		close(g.done)
	}
	if g.started == len(g.results) {
		return -1
	}
	g.running[g.started] = time.Time{}
	g.started++
	return g.started - 1
}

// check gives up once all that is left has been running for too long, or ctx has ended.
func (g *guard[T]) check(ctx context.Context, limit time.Duration, stuck func(int) func()) (finished, left int, over bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	left = len(g.results) - g.started
	overdue := left == 0
	for i, since := range g.running {
		if since.IsZero() {
			since = time.Now()
			g.running[i] = since
		}
		overdue = overdue && time.Since(since) > limit
	}
	if overdue || ctx.Err() != nil {
		g.over = true
		for i := range g.running {
			g.returned[i] = stuck(i)
		}
	}
	return g.finished, left, g.over
}
