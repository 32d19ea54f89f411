package sinktest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// requestGap is the silence that ends a request, in a protocol that the proxy does not know.
const requestGap = 200 * time.Millisecond

// proxy stands between one instance and the store.
type proxy struct {
	listener net.Listener
	store    string
	// refused counts the connections that met a cut.
	refused atomic.Int64

	mu    sync.Mutex
	conns map[net.Conn]struct{}
	cut   bool
	trap  *trap
}

// trap catches the next request that holds some text, and keeps it from the store until it is released.
type trap struct {
	text []byte
	// hangUp closes the client's connection, so that the client cannot know what became of its request.
	hangUp bool
	// answered is closed when the store has answered the request.
	caught, released, answered chan struct{}
	release                    func()
}

func newProxy(t *testing.T, store string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{listener: listener, store: store, conns: map[net.Conn]struct{}{}}
	t.Cleanup(func() {
		listener.Close()
		p.setCut(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// setCut closes every connection and refuses new ones, or ends that.
func (p *proxy) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	if cut {
		for conn := range p.conns {
			conn.Close()
		}
	}
}

func (p *proxy) catch(t *testing.T, text string, hangUp bool) *trap {
	next := &trap{text: []byte(text), hangUp: hangUp, caught: make(chan struct{}), released: make(chan struct{}), answered: make(chan struct{})}
	next.release = sync.OnceFunc(func() { close(next.released) })
	t.Cleanup(next.release)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = next
	return next
}

// spring returns the trap that data falls into, if any, and disarms it.
func (p *proxy) spring(data []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	sprung := p.trap
	if sprung == nil || !bytes.Contains(data, sprung.text) {
		return nil
	}
	p.trap = nil
	return sprung
}

func (p *proxy) admit(client net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[client] = struct{}{}
	return !p.cut
}

func (p *proxy) forget(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, client)
	client.Close()
}

func (p *proxy) serve(client net.Conn) {
	defer p.forget(client)
	if !p.admit(client) {
		p.refused.Add(1)
		return
	}
	store, err := net.Dial("tcp", p.store)
	if err != nil {
		return
	}
	defer store.Close()
	replies := make(chan struct{}, 1)
	go relayReplies(client, store, replies)

	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if sprung := p.spring(buffer[:n]); sprung != nil {
			sprung.hold(client, store, buffer[:n], replies)
		} else if _, err := store.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// relayReplies signals each read from the store, and closes replies at the store's last.
func relayReplies(client, store net.Conn, replies chan<- struct{}) {
	defer close(replies)
	defer client.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := store.Read(buffer)
		if err != nil {
			return
		}
		select {
		case replies <- struct{}{}:
		default:
		}
		_, _ = client.Write(buffer[:n]) // a client that is gone loses its reply
	}
}

func (t *trap) hold(client, store net.Conn, start []byte, replies <-chan struct{}) {
	defer close(t.answered)
	_ = client.SetReadDeadline(time.Now().Add(requestGap))
	rest, _ := io.ReadAll(client) // ends at the deadline
	_ = client.SetReadDeadline(time.Time{})
	if t.hangUp {
		client.Close()
	}
	close(t.caught)
	<-t.released
	select {
	case <-replies: // of an earlier request
	default:
	}
	_, _ = store.Write(append(start, rest...)) // if it fails, replies is closed
	<-replies
}
