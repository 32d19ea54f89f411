package queue

import (
	"context"
	"sync"
	"time"
)

// What all of an engine's handlers load beside their messages may take sharedLoad, and a part of depthLoad.
const sharedLoad, depthLoad = 3 << 20, 29 << 20

// Allowance is one handler's part of the memory for what it loads, such as an inbox's stored events.
type Allowance struct {
	budget *Budget

	mu    sync.Mutex
	held  int64
	freed chan struct{}
}

// NewAllowance returns an allowance that holds nothing.
func (b *Budget) NewAllowance() *Allowance { return &Allowance{budget: b, freed: make(chan struct{})} }

// Acquire waits for room, and fails only when ctx ends. An allowance that holds nothing
// never waits, so that one which is stuck holds up no other.
func (a *Allowance) Acquire(ctx context.Context, bytes int64) error {
	for ctx.Err() == nil {
		freed := a.try(bytes)
		if freed == nil {
			return nil
		}
		select {
		case <-freed:
		case <-time.After(budgetRecheck):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// try takes the bytes, or else returns a channel that the next Release closes.
func (a *Allowance) try(bytes int64) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.held > 0 && a.budget.loaded.Load()+bytes > sharedLoad+depthLoad/a.budget.loaders.Load() {
		return a.freed
	}
	a.add(bytes)
	return nil
}

// Release gives back what was acquired.
func (a *Allowance) Release(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(-bytes)
	close(a.freed)
	a.freed = make(chan struct{})
}

func (a *Allowance) add(bytes int64) {
	if a.held == 0 {
		a.budget.loaders.Add(1)
	}
	a.held += bytes
	a.budget.loaded.Add(bytes)
	if a.held == 0 {
		a.budget.loaders.Add(-1)
	}
}
