// Package wire sends NATS requests without waiting for one reply before the next request.
package wire

import (
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

// ErrDisconnected refuses a request that would otherwise sit in the reconnect buffer and go out stale.
var ErrDisconnected = errors.New("not connected to NATS")

// Client multiplexes replies over one subscription, which it makes on first use.
type Client struct {
	conn  *nats.Conn
	inbox string

	mu     sync.RWMutex
	sub    *nats.Subscription
	routes map[int]func(int, *nats.Msg)
	last   int
}

// New returns a client on conn.
func New(conn *nats.Conn) *Client {
	return &Client{conn: conn, inbox: conn.NewInbox() + ".", routes: map[int]func(int, *nats.Msg){}}
}

// Route is a family of numbered requests whose replies go to one function.
type Route struct {
	client *Client
	id     int
	inbox  string
}

// Listen opens a route. All of a client's replies are handled on one goroutine, so onReply must not block.
func (c *Client) Listen(onReply func(n int, reply *nats.Msg)) (*Route, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sub == nil {
		sub, err := Subscribe(c.conn, c.inbox+"*.*", c.dispatch)
		if err != nil {
			return nil, err
		}
		c.sub = sub
	}
	c.last++
	c.routes[c.last] = onReply
	return &Route{client: c, id: c.last, inbox: c.inbox + strconv.Itoa(c.last) + "."}, nil
}

// Subscribe never drops a message: its callers bound what they ask for.
func Subscribe(conn *nats.Conn, subject string, handle nats.MsgHandler) (*nats.Subscription, error) {
	sub, err := conn.Subscribe(subject, handle)
	if err != nil {
		return nil, err
	}
	return sub, sub.SetPendingLimits(-1, -1)
}

func (c *Client) dispatch(reply *nats.Msg) {
	route, number, _ := strings.Cut(strings.TrimPrefix(reply.Subject, c.inbox), ".")
	id, _ := strconv.Atoi(route)
	n, err := strconv.Atoi(number)
	c.mu.RLock()
	onReply := c.routes[id]
	c.mu.RUnlock()
	if onReply != nil && err == nil {
		onReply(n, reply)
	}
}

// Close drops the subscription. A later request makes a new one.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sub != nil {
		_ = c.sub.Unsubscribe() // fails only on a closed connection, which has no subscriptions
		c.sub = nil
	}
}

// Send publishes request number n.
func (r *Route) Send(n int, request *nats.Msg) error {
	if !r.client.conn.IsConnected() {
		return ErrDisconnected
	}
	request.Reply = r.inbox + strconv.Itoa(n)
	return r.client.conn.PublishMsg(request)
}

// Close ignores further replies.
func (r *Route) Close() {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	delete(r.client.routes, r.id)
}

// Status returns the code of a server's status message, or "" for any other message.
func Status(m *nats.Msg) string {
	if len(m.Data) > 0 || m.Reply != "" {
		return ""
	}
	return m.Header.Get("Status")
}

// NoResponders is the Status of the reply to a request that nobody listens for.
const NoResponders = "503"
