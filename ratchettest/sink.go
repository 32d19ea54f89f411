package ratchettest

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// Mode is how a Sink behaves.
type Mode int

// The modes of a Sink.
const (
	Healthy Mode = iota // applies each message and confirms it
	Absent              // is not subscribed, so a request finds no responders
	Failing             // applies nothing and replies with an error
	Silent              // applies nothing and does not reply
	Unheard             // applies each message, but its confirmation is lost
)

// Message is what a Sink received.
type Message struct {
	Subject string
	Data    []byte
}

// Sink is a neighbouring service that takes NATS messages one at a time, records those it applies, and
// misbehaves on request. Declare it to an engine with ratchet.NewRequestSink(engine, name, ratchettest.Confirm).
type Sink struct {
	t       testing.TB
	conn    *nats.Conn
	subject string

	mu       sync.Mutex
	sub      *nats.Subscription
	mode     Mode
	delay    time.Duration
	refuse   func(Message) bool
	applied  []Message
	received int
	peak     int
}

// Confirm judges a Sink's reply: nil if the message was applied.
func Confirm(reply []byte) error {
	if string(reply) != "OK" {
		return errors.New("the sink refused the message")
	}
	return nil
}

// NewSink starts a healthy sink on a subject, which may have wildcards.
func NewSink(t testing.TB, conn *nats.Conn, subject string) *Sink {
	t.Helper()
	s := &Sink{t: t, conn: conn, subject: subject}
	s.SetMode(Healthy)
	t.Cleanup(func() { s.SetDelay(0) })
	return s
}

// SetMode changes how the sink treats messages from now on.
func (s *Sink) SetMode(mode Mode) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mode = mode
	var err error
	switch {
	case mode == Absent && s.sub != nil:
		s.sub, err = nil, s.sub.Unsubscribe()
	case mode != Absent && s.sub == nil:
		s.sub, err = s.conn.Subscribe(s.subject, s.receive)
	default:
		return
	}
	must(s.t, err)
	if s.conn.IsConnected() {
		_ = s.conn.Flush() // if it fails, reconnecting tells the server
	}
}

// SetDelay makes the sink slow: each message takes this long, and the rest queue behind it.
func (s *Sink) SetDelay(each time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay = each
}

// Refuse makes the sink fail the messages that match, and only those. Nil ends that. Match must not call the sink.
func (s *Sink) Refuse(match func(Message) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuse = match
}

// Applied lists the messages that took effect, in order.
func (s *Sink) Applied() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.applied)
}

// Received counts the messages that the sink has looked at, whether or not it applied them.
func (s *Sink) Received() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received
}

// PeakQueue is the most messages that have waited for the sink at once. It shows whether a slow sink was flooded.
func (s *Sink) PeakQueue() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

func (s *Sink) receive(msg *nats.Msg) {
	s.mu.Lock()
	delay := s.delay
	s.mu.Unlock()
	time.Sleep(delay)
	if reply := s.apply(msg); reply != "" {
		_ = msg.Respond([]byte(reply)) // a plain publish wants no reply
	}
}

func (s *Sink) apply(msg *nats.Msg) (reply string) {
	queued, _, _ := msg.Sub.Pending()
	message := Message{msg.Subject, msg.Data}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received++
	s.peak = max(s.peak, queued)
	switch {
	case s.mode == Absent || s.mode == Silent:
		return ""
	case s.mode == Failing || s.refuse != nil && s.refuse(message):
		return "ERROR"
	}
	s.applied = append(s.applied, message)
	if s.mode == Unheard {
		return ""
	}
	return "OK"
}
