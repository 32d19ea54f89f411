package wire

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// silence is how long All waits without any reply before it gives up.
const silence = 5 * time.Second

// Requests describes a set of requests to pipeline.
type Requests struct {
	Count int
	// Window is how many may be unanswered at once.
	Window int
	// InOrder says that each request gets one reply, in the order of the requests. They then share a reply
	// subject, which the server routes from its cache. If All fails, replies may have been given to the wrong request.
	InOrder bool
	// Request fills in request i. The message is reused.
	Request func(i int, m *nats.Msg)
	// Reply takes a reply to request i and reports whether more will follow. It never runs after All returns.
	Reply func(i int, m *nats.Msg) (more bool, err error)
}

// All sends the requests in order and waits for every reply, or for the first error.
func (c *Client) All(ctx context.Context, r Requests) error {
	if r.Count == 0 {
		return nil
	}
	g := &gathering{Requests: r, finished: make([]bool, r.Count), wake: make(chan struct{}, 1)}
	route, err := c.Listen(g.take)
	if err != nil {
		return err
	}
	defer route.Close()
	defer g.end()

	watchdog := time.NewTicker(silence)
	defer watchdog.Stop()
	var request nats.Msg
	for sent, heard := 0, 0; ; {
		answered, err := g.progress()
		if err != nil || answered == r.Count {
			return err
		}
		for ; sent < min(r.Count, answered+r.Window); sent++ {
			r.Request(sent, &request)
			n := sent
			if r.InOrder {
				n = 0
			}
			if err := route.Send(n, &request); err != nil {
				return err
			}
		}
		select {
		case <-g.wake:
		case <-ctx.Done():
			return ctx.Err()
		case <-watchdog.C:
			if now := g.replies(); now > heard {
				heard = now
				continue
			}
			return nats.ErrTimeout
		}
	}
}

type gathering struct {
	Requests
	wake chan struct{}

	mu       sync.Mutex
	finished []bool
	answered int
	heard    int
	ended    bool
	err      error
}

func (g *gathering) take(i int, reply *nats.Msg) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.InOrder {
		i = g.answered
	}
	if g.ended || g.err != nil || i < 0 || i >= g.Count || g.finished[i] {
		return
	}
	g.heard++
	more := false
	if Status(reply) == NoResponders {
		g.err = nats.ErrNoResponders
	} else {
		more, g.err = g.Reply(i, reply)
	}
	if !more {
		g.finished[i] = true
		g.answered++
	}
	// Waking the sender for each reply would cost more than the reply does.
	if g.err != nil || g.answered == g.Count || g.answered%max(1, g.Window/2) == 0 {
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
}

func (g *gathering) progress() (answered int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.answered, g.err
}

func (g *gathering) replies() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.heard
}

func (g *gathering) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended = true
}
