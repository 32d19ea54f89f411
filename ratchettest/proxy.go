package ratchettest

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
)

// Frame is one message on its way through a Proxy: ToServer (false for deliveries and replies), the Client's
// name, Subject, Reply, Header and Data. Its bytes are valid only during the call that gets it.
type Frame = embedded.Frame

// Match picks frames. A proxy calls it for one frame at a time, and it must not call the proxy.
type Match = embedded.Match

// Gate holds frames back. Caught counts them, Release sends them on in order, and Drop loses them.
type Gate = embedded.Gate

// Published matches what a client sends to a subject that starts with prefix.
func Published(prefix string) Match {
	return func(f Frame) bool { return f.ToServer && strings.HasPrefix(f.Subject, prefix) }
}

// Proxy stands between a program and a server. It brings about crashes, freezes and races from outside, so
// the program needs no hooks for tests. Give each instance of the program its own.
type Proxy struct {
	t     testing.TB
	proxy *embedded.Proxy
}

// Proxy starts a new proxy to the server.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	proxy, err := embedded.NewProxy(s.server.Addr())
	must(s.t, err)
	s.t.Cleanup(proxy.Close)
	return &Proxy{s.t, proxy}
}

// URL is the proxy's address.
func (p *Proxy) URL() string { return p.proxy.URL() }

// Connect is Server.Connect through the proxy.
func (p *Proxy) Connect(opts ...nats.Option) jetstream.JetStream {
	p.t.Helper()
	return connect(p.t, p.URL(), opts)
}

// SetLatency adds this much to every round trip.
func (p *Proxy) SetLatency(roundTrip time.Duration) { p.proxy.SetLatency(roundTrip) }

// Cut closes every connection and refuses new ones until Restore. To the server, the client was killed.
func (p *Proxy) Cut() { p.proxy.Cut() }

// Freeze stops all traffic until Restore and loses none. To the server, the client's process was stopped.
func (p *Proxy) Freeze() { p.proxy.Freeze() }

// Restore ends a cut or a freeze, and calls off any that still waits for its frame.
func (p *Proxy) Restore() { p.proxy.Restore() }

// CutAfter lets the nth matching frame from now through, counting from 1, and then cuts: nothing follows it,
// not even its reply. The channel is closed when that happens.
func (p *Proxy) CutAfter(n int, match Match) <-chan struct{} { return p.proxy.CutAfter(n, match) }

// FreezeAfter is like CutAfter, but freezes.
func (p *Proxy) FreezeAfter(n int, match Match) <-chan struct{} { return p.proxy.FreezeAfter(n, match) }

// Hold keeps matching frames back until the gate is released, while all others overtake them. A match that
// always returns false observes the traffic without changing it.
func (p *Proxy) Hold(match Match) *Gate { return p.proxy.Hold(match) }
