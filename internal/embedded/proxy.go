package embedded

import (
	"net"
	"slices"
	"sync"
	"time"
)

// Proxy stands between NATS clients and one server, and understands the protocol well enough to delay, hold
// or cut off their traffic at a chosen message. It does not speak TLS.
type Proxy struct {
	target   string
	listener net.Listener
	workers  sync.WaitGroup

	mu      sync.Mutex
	links   map[*link]struct{}
	latency time.Duration
	cut     bool
	frozen  bool
	gates   []*Gate
	trips   []*trip
}

// trip is a fault that waits for its frame.
type trip struct {
	match Match
	left  int
	fault func() // called with the proxy locked
	done  chan struct{}
}

// NewProxy listens on a free loopback port and forwards to target, a host:port.
func NewProxy(target string) (*Proxy, error) {
	listener, err := listen(0)
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, listener: listener, links: map[*link]struct{}{}}
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Addr is the proxy's address, as host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL is the proxy's address, as a NATS URL.
func (p *Proxy) URL() string { return "nats://" + p.Addr() }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.workers.Wait()
}

// SetLatency adds this much to every round trip, half in each direction. It does not limit throughput.
func (p *Proxy) SetLatency(roundTrip time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latency = roundTrip / 2
}

// Cut closes every connection and refuses new ones until Restore. What is held or frozen is lost.
// To the server, it looks as if the client was killed.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutLocked()
}

func (p *Proxy) cutLocked() {
	p.cut = true
	for l := range p.links {
		l.sever()
	}
}

// Freeze stops all traffic, pings included, until Restore. Connections stay open, and nothing is lost.
// To the server, it looks as if the client's process was stopped.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = true
}

// Restore ends a cut or a freeze, and calls off any that still waits for its frame.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut, p.frozen, p.trips = false, false, nil
	for l := range p.links {
		l.up.thaw()
		l.down.thaw()
	}
}

// CutAfter lets the nth matching frame from now through, and then cuts: nothing follows it in either
// direction, not even its reply. The channel is closed when that happens.
func (p *Proxy) CutAfter(n int, match Match) <-chan struct{} {
	return p.after(n, match, p.cutLocked)
}

// FreezeAfter is like CutAfter, but freezes.
func (p *Proxy) FreezeAfter(n int, match Match) <-chan struct{} {
	return p.after(n, match, func() { p.frozen = true })
}

func (p *Proxy) after(n int, match Match, fault func()) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &trip{match: match, left: n, fault: fault, done: make(chan struct{})}
	p.trips = append(p.trips, t)
	return t.done
}

// forward decides one operation's fate.
func (p *Proxy) forward(to *pipe, op operation, raw []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to.closed {
		return
	}
	if op.payload == nil || len(p.gates)+len(p.trips) == 0 {
		if to.toServer && to.link.name == "" {
			to.link.name = op.senderName()
		}
		to.push(raw)
		return
	}
	frame := op.frame(to.toServer, to.link.name)
	for _, gate := range p.gates {
		if gate.match(frame) {
			gate.keep(to, raw)
			return
		}
	}
	to.push(raw)
	p.trips = slices.DeleteFunc(p.trips, func(t *trip) bool {
		if !t.match(frame) {
			return false
		}
		if t.left--; t.left > 0 {
			return false
		}
		t.fault()
		close(t.done)
		return true
	})
}
