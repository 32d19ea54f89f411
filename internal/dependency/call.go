package dependency

import (
	"context"
	"time"
)

// Work is what a Call does. Neither method may block.
type Work interface {
	// Start begins the call when the window has room, and leads to one Finish. If it returns an error, nothing went out.
	Start(*Call) error
	// Done takes the outcome, once.
	Done(error)
}

// Call is one queued or unanswered request. Use it once.
type Call struct {
	Work Work
	// Record is as for Failed.
	Record string
	// Background calls have their own share of the window, and start only when no urgent one can.
	Background bool

	dependency *Dependency
	prev, next *Call
	started    time.Time
	// since is when the dependency last answered a call ahead of this one.
	since time.Time
	ended bool
}

func (c *Call) class() int {
	if c.Background {
		return 1
	}
	return 0
}

// Submit queues a call.
func (n *Dependency) Submit(call *Call) {
	call.dependency = n
	n.mu.Lock()
	n.queues[call.class()] = append(n.queues[call.class()], call)
	n.pumpAndUnlock()
}

// pumpAndUnlock starts what fits. One goroutine does so at a time, so calls go out in the order of flights.
func (n *Dependency) pumpAndUnlock() {
	defer n.mu.Unlock()
	if n.pumping {
		return
	}
	n.pumping = true
	for call := n.take(); call != nil; call = n.take() {
		n.mu.Unlock()
		err := call.Work.Start(call)
		n.mu.Lock()
		if err != nil && n.land(call) {
			n.mu.Unlock()
			call.Work.Done(err)
			n.mu.Lock()
		}
	}
	n.pumping = false
}

func (n *Dependency) take() *Call {
	for class, queue := range n.queues {
		if len(queue) == 0 || n.flying[class] >= int(n.window.size) {
			continue
		}
		call := queue[0]
		queue[0], n.queues[class] = nil, queue[1:]
		n.flying[class]++
		call.started = time.Now()
		call.since = call.started
		n.flights.push(call)
		if n.watchdog == nil {
			n.watchdog = time.AfterFunc(n.window.timeout/20, n.expire)
		}
		return call
	}
	return nil
}

// land takes a call out of flight, and reports whether it was still in it.
func (n *Dependency) land(call *Call) bool {
	if call.ended {
		return false
	}
	call.ended = true
	n.flying[call.class()]--
	n.flights.remove(call)
	return true
}

// Finish ends a call with result. Healthy says that the dependency did its job, whatever the result.
// An answer that comes after the call's timeout still teaches the window how slow the dependency is.
func (c *Call) Finish(healthy bool, result error) {
	n, now := c.dependency, time.Now()
	n.mu.Lock()
	behind := c.next
	if c.ended {
		behind = n.flights.first
	}
	if healthy {
		if behind != nil {
			behind.since = now
		}
		n.window.observe(now.Sub(c.started), len(n.queues[0])+len(n.queues[1]) > 0)
		n.answered()
	}
	first := n.land(c)
	if first && !healthy {
		n.mu.Unlock()
		n.Failed(c.Record, result)
		n.mu.Lock()
	}
	n.pumpAndUnlock()
	if first {
		c.Work.Done(result)
	}
}

// expire times calls out. One that waits in a queue which is moving is not late, so a dependency
// that slows down is not sent duplicates.
func (n *Dependency) expire() {
	n.mu.Lock()
	var late []*Call
	for call := n.flights.first; call != nil && time.Since(call.since) > n.window.patience; call = n.flights.first {
		n.land(call)
		late = append(late, call)
	}
	if n.flights.first == nil {
		n.watchdog = nil
	} else {
		n.watchdog.Reset(n.window.timeout / 20)
	}
	n.mu.Unlock()

	for _, call := range late {
		n.Failed(call.Record, ErrTimeout)
		call.Work.Done(ErrTimeout)
	}
	n.mu.Lock()
	n.pumpAndUnlock()
}

// flights lists the unanswered calls, oldest first.
type flights struct{ first, last *Call }

func (f *flights) push(call *Call) {
	if call.prev = f.last; f.last == nil {
		f.first = call
	} else {
		f.last.next = call
	}
	f.last = call
}

func (f *flights) remove(call *Call) {
	if call.prev == nil {
		f.first = call.next
	} else {
		call.prev.next = call.next
	}
	if call.next == nil {
		f.last = call.prev
	} else if call.next.prev = call.prev; call.since.After(call.next.since) {
		call.next.since = call.since
	}
	call.prev, call.next = nil, nil
}

// Do runs a blocking call within the window. Its context ends when the call times out.
func (n *Dependency) Do(ctx context.Context, record string, run func(context.Context) (healthy bool, result error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work := &blocking{done: make(chan error, 1), start: func(call *Call) error {
		if ctx.Err() == nil {
			go func() { call.Finish(run(ctx)) }()
		}
		return ctx.Err()
	}}
	n.Submit(&Call{Work: work, Record: record})
	select {
	case err := <-work.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type blocking struct {
	start func(*Call) error
	done  chan error
}

func (b *blocking) Start(call *Call) error { return b.start(call) }
func (b *blocking) Done(err error)         { b.done <- err }
