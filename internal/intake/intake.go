// Package intake pulls messages from a JetStream consumer, never more than its caller has room for.
package intake

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
)

const (
	// expiry is short because a stop waits it out: a pull whose client has gone can make the server skip a key.
	expiry = 500 * time.Millisecond
	// grace is how long past its expiry a silent pull is believed in.
	grace = 3 * time.Second
)

var errSilent = errors.New("the consumer does not answer")

// Puller makes one pull at a time on one consumer.
type Puller struct {
	// Expiry is how long a pull waits for messages.
	Expiry time.Duration

	conn    *nats.Conn
	request string
	inbox   string
	sub     *nats.Subscription
	deliver func(*Message)
	// maxBatch is the consumer's limit on a pull, once a pull has run into it.
	maxBatch int

	mu    sync.Mutex
	pulls int
	left  int
	heard bool
	ended chan error
	acks  ackCheck
}

// Open prepares to pull. Messages go to deliver one at a time, also those of a pull that was given up on.
func Open(js jetstream.JetStream, stream, consumer string, deliver func(*Message)) (*Puller, error) {
	p := &Puller{
		Expiry: expiry, conn: js.Conn(), inbox: js.Conn().NewInbox() + ".", deliver: deliver, maxBatch: math.MaxInt,
		request: store.APIPrefix(js) + "CONSUMER.MSG.NEXT." + stream + "." + consumer,
	}
	var err error
	p.sub, err = wire.Subscribe(p.conn, p.inbox+"*", p.receive)
	return p, err
}

// Close ends the deliveries.
func (p *Puller) Close() { _ = p.sub.Unsubscribe() } // fails only on a closed connection

// ErrByteLimit ends a pull whose next message did not fit. Nothing is wrong, except in a consumer's first pass.
var ErrByteLimit = errors.New("the pull reached its byte limit")

// Pull asks for up to count messages and maxBytes (0 for any size), and returns once they
// are delivered or the pull has expired. After an error, check that the consumer still exists.
func (p *Puller) Pull(ctx context.Context, count, maxBytes int) error {
	for {
		err := p.pull(ctx, min(count, p.maxBatch), maxBytes)
		limit, limited := errors.AsType[batchLimitError](err)
		if !limited || int(limit) >= p.maxBatch {
			return err
		}
		p.maxBatch = int(limit)
	}
}

// MaxBatch returns the most that one pull can bring. Call it between pulls.
func (p *Puller) MaxBatch() int { return p.maxBatch }

type batchLimitError int

func (e batchLimitError) Error() string {
	return fmt.Sprintf("a pull may ask for at most %d messages", int(e))
}

func (p *Puller) pull(ctx context.Context, count, maxBytes int) error {
	if !p.conn.IsConnected() {
		return wire.ErrDisconnected
	}
	ended := make(chan error, 1)
	p.mu.Lock()
	p.pulls++
	p.left, p.heard, p.ended = count, false, ended
	reply := p.inbox + strconv.Itoa(p.pulls)
	p.mu.Unlock()

	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, count, maxBytes, p.Expiry)
	if err := p.conn.PublishRequest(p.request, reply, request); err != nil {
		return err
	}
	watchdog := time.NewTicker(p.Expiry + grace)
	defer watchdog.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-watchdog.C:
			p.mu.Lock()
			heard := p.heard
			p.heard = false
			p.mu.Unlock()
			if !heard {
				return p.orRefused(errSilent, p.request)
			}
		}
	}
}

func (p *Puller) receive(m *nats.Msg) {
	status := wire.Status(m)
	if m.Reply == "" && m.Subject == p.inbox+ackReply {
		p.ackAnswered(status)
		return
	}
	if status == "" {
		p.deliver(newMessage(p.conn, m))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = true
	var err error
	switch {
	case status == "":
		p.acks.subject = m.Reply
		p.left--
		if p.left != 0 {
			return
		}
	case m.Subject == p.inbox+strconv.Itoa(p.pulls):
		err = statusError(status, m.Header.Get("Description"))
	default:
		return
	}
	select {
	case p.ended <- err:
	default:
	}
}

func statusError(status, description string) error {
	var limit batchLimitError
	if _, err := fmt.Sscanf(description, "Exceeded MaxRequestBatch of %d", &limit); err == nil {
		return limit
	}
	switch {
	case status == "408", status == "404", description == "Batch Completed":
		return nil
	case strings.Contains(description, "Exceeds MaxBytes"):
		return ErrByteLimit
	case status == wire.NoResponders:
		return jetstream.ErrConsumerNotFound
	}
	return fmt.Errorf("pull ended with %s %s", status, description)
}
