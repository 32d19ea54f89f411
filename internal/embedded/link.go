package embedded

import (
	"bufio"
	"net"
	"sync"
	"time"
)

const (
	linkTimeout = 5 * time.Second
	// sameChunk is how close in time operations must be to share a write.
	sameChunk = 50 * time.Microsecond
)

// link is one client's connection through the proxy. The proxy's lock guards it and its pipes.
type link struct {
	proxy    *Proxy
	name     string
	up, down *pipe
}

// pipe is one direction of a link. Its queue is not bounded: the server sees no slow consumer.
type pipe struct {
	link     *link
	to       net.Conn
	toServer bool
	wake     *sync.Cond
	queue    []chunk
	frozen   []byte
	closed   bool
}

type chunk struct {
	due  time.Time
	data []byte
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := (&net.Dialer{Timeout: linkTimeout}).Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	l := &link{proxy: p}
	l.up = &pipe{link: l, to: server, toServer: true, wake: sync.NewCond(&p.mu)}
	l.down = &pipe{link: l, to: client, wake: sync.NewCond(&p.mu)}
	p.mu.Lock()
	p.links[l] = struct{}{}
	if p.cut {
		l.sever()
	}
	p.mu.Unlock()

	var running sync.WaitGroup
	running.Go(func() { l.up.read(client) })
	running.Go(func() { l.down.read(server) })
	running.Go(l.up.write)
	running.Go(l.down.write)
	running.Wait()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// sever takes nothing more. What was let through still arrives, and then each side sees the end.
func (l *link) sever() {
	for _, side := range []*pipe{l.up, l.down} {
		if !side.closed {
			side.closed = true
			side.wake.Signal()
			_ = side.to.SetDeadline(time.Now().Add(linkTimeout))
		}
	}
}

// read goes on after the link is severed, because closing a socket with unread bytes resets it, and the
// peer would lose what was let through last.
func (p *pipe) read(from net.Conn) {
	proxy := p.link.proxy
	reader := bufio.NewReaderSize(from, 64<<10)
	var buf []byte
	for {
		raw, op, err := readOperation(reader, buf[:0])
		if err != nil {
			break
		}
		proxy.forward(p, op, raw)
		buf = raw
	}
	proxy.mu.Lock()
	defer proxy.mu.Unlock()
	p.link.sever()
}

func (p *pipe) push(raw []byte) {
	proxy := p.link.proxy
	switch {
	case p.closed:
	case proxy.frozen:
		p.frozen = append(p.frozen, raw...)
	default:
		due := time.Now().Add(proxy.latency)
		if len(p.queue) == 0 || due.Sub(p.queue[len(p.queue)-1].due) > sameChunk {
			p.queue = append(p.queue, chunk{due: due})
		}
		last := &p.queue[len(p.queue)-1]
		last.data = append(last.data, raw...)
		p.wake.Signal()
	}
}

func (p *pipe) thaw() {
	if len(p.frozen) > 0 {
		p.push(p.frozen)
		p.frozen = nil
	}
}

func (p *pipe) write() {
	for chunks := p.take(); len(chunks) > 0; chunks = p.take() {
		for _, c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = p.to.Write(c.data) // the reader of this socket notices a failure
		}
	}
	if conn, ok := p.to.(*net.TCPConn); ok {
		_ = conn.CloseWrite()
	}
}

// take waits for queued bytes. It returns none once the pipe is closed and empty.
func (p *pipe) take() []chunk {
	p.wake.L.Lock()
	defer p.wake.L.Unlock()
	for len(p.queue) == 0 && !p.closed {
		p.wake.Wait()
	}
	chunks := p.queue
	p.queue = nil
	return chunks
}
