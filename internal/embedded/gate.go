package embedded

import (
	"bytes"
	"slices"
)

// Gate holds back the frames that match, while all others overtake them.
type Gate struct {
	proxy *Proxy
	match Match
	held  []heldFrame
	count int
}

type heldFrame struct {
	to  *pipe
	raw []byte
}

// Hold keeps matching frames from now until the gate is released. A match that always returns false
// observes the traffic without changing it.
func (p *Proxy) Hold(match Match) *Gate {
	p.mu.Lock()
	defer p.mu.Unlock()
	gate := &Gate{proxy: p, match: match}
	p.gates = append(p.gates, gate)
	return gate
}

// Caught is the number of frames that the gate has stopped.
func (g *Gate) Caught() int {
	g.proxy.mu.Lock()
	defer g.proxy.mu.Unlock()
	return g.count
}

// Release sends the held frames on in order, and removes the gate. Frames of closed connections are lost.
func (g *Gate) Release() { g.remove(true) }

// Drop loses the held frames, and removes the gate.
func (g *Gate) Drop() { g.remove(false) }

func (g *Gate) remove(deliver bool) {
	g.proxy.mu.Lock()
	defer g.proxy.mu.Unlock()
	g.proxy.gates = slices.DeleteFunc(g.proxy.gates, func(other *Gate) bool { return other == g })
	if deliver {
		for _, frame := range g.held {
			frame.to.push(frame.raw)
		}
	}
	g.held = nil
}

func (g *Gate) keep(to *pipe, raw []byte) {
	g.held = append(g.held, heldFrame{to, bytes.Clone(raw)})
	g.count++
}
