package lfxtest

import (
	"cmp"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Service answers requests on a subject, one at a time, and misbehaves on demand.
type Service struct {
	conn    *nats.Conn
	subject string
	failure []byte
	handle  func(*nats.Msg) []byte

	mu       sync.Mutex
	sub      *nats.Subscription
	mood     mood
	requests int
}

type mood struct {
	failing, silent bool
	delay           time.Duration
}

// NewService returns a service that is down until Up. It replies with what
// handle returns, or with failure after Fail; a nil reply is silence.
func NewService(conn *nats.Conn, subject string, failure []byte, handle func(*nats.Msg) []byte) *Service {
	return &Service{conn: conn, subject: subject, failure: failure, handle: handle}
}

// Up makes the service healthy: it undoes Down, Fail, Silence and Slow.
func (s *Service) Up() (err error) {
	s.mu.Lock()
	s.mood = mood{}
	if s.sub == nil {
		s.sub, err = s.conn.Subscribe(s.subject, s.serve)
	}
	s.mu.Unlock()
	return cmp.Or(err, s.conn.Flush())
}

// Down stops listening, so that requests find no responders.
func (s *Service) Down() error {
	s.mu.Lock()
	sub := s.sub
	s.sub = nil
	s.mu.Unlock()
	if sub == nil {
		return nil
	}
	return cmp.Or(sub.Unsubscribe(), s.conn.Flush())
}

// IsDown reports whether the service is not listening.
func (s *Service) IsDown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sub == nil
}

// Fail makes the service apply nothing, and answer as the real one does in an outage.
func (s *Service) Fail() { s.change(func(m *mood) { m.failing = true }) }

// Silence makes the service do its work but never reply.
func (s *Service) Silence() { s.change(func(m *mood) { m.silent = true }) }

// Slow makes each request take this much longer.
func (s *Service) Slow(delay time.Duration) { s.change(func(m *mood) { m.delay = delay }) }

// Requests is how many requests have arrived, whatever became of them.
func (s *Service) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *Service) change(edit func(*mood)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.mood)
}

func (s *Service) serve(msg *nats.Msg) {
	s.mu.Lock()
	s.requests++
	now := s.mood
	s.mu.Unlock()

	time.Sleep(now.delay)
	reply := s.failure
	if !now.failing {
		reply = s.handle(msg)
	}
	if reply != nil && !now.silent && msg.Reply != "" {
		_ = msg.Respond(reply) // the caller sees a lost reply as silence
	}
}
