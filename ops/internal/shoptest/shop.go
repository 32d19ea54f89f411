package shoptest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// Shop is a NATS server with the program's buckets and stream.
type Shop struct {
	Server *ratchettest.Server
	JS     jetstream.JetStream
	Source jetstream.KeyValue
	Index  Index
	// API belongs to an engine that never runs.
	API *ops.API
	// Stop stops the service that Start started.
	Stop func()

	t      testing.TB
	faults sync.Map
	mu     sync.Mutex
	sent   map[string]int
}

// New returns a shop whose service has not run yet.
func New(t testing.TB) *Shop {
	s := &Shop{t: t, sent: map[string]int{}, Server: ratchettest.NewServer(t)}
	s.JS, s.Source, s.Index = s.Server.Connect(), s.Server.Bucket("shop", 5), Index{s.Server.Bucket("index", 1)}
	_, err := s.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events.>"}})
	s.Must(err)
	_, err = s.JS.Conn().Subscribe("$KV.index.>", func(m *nats.Msg) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sent[string(m.Data)]++
	})
	s.Must(err)
	s.API = s.NewAPI()
	return s
}

// NewAPI returns the API of an engine that never runs, with any further declarations.
func (s *Shop) NewAPI(more ...func(*ratchet.Engine)) *ops.API {
	api := ops.New(s.engine(more...))
	s.t.Cleanup(api.Close)
	return api
}

func (s *Shop) engine(more ...func(*ratchet.Engine)) *ratchet.Engine {
	engine, err := Declare(s.Server.Connect(), s)
	s.Must(err)
	for _, declare := range more {
		declare(engine)
	}
	return engine
}

// Start runs the service, with any further declarations, and waits until it is ready.
func (s *Shop) Start(more ...func(*ratchet.Engine)) {
	engine := s.engine(more...)
	s.Stop = ratchettest.Run(s.t, engine.Run)
	ratchettest.Eventually(s.t, engine.Ready)
}

// SetFault switches one of the faults that Declare names.
func (s *Shop) SetFault(name string, on bool) { s.faults.Store(name, on) }

// Fault implements Faults.
func (s *Shop) Fault(name string) error {
	if on, _ := s.faults.Load(name); on == true {
		return errors.New(name + " is broken")
	}
	return nil
}

// Must fails the test on an error.
func (s *Shop) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Publish stores a message in whichever stream has the subject.
func (s *Shop) Publish(subject, data string) {
	s.t.Helper()
	_, err := s.JS.Publish(s.t.Context(), subject, []byte(data))
	s.Must(err)
}

// Put writes to the source bucket.
func (s *Shop) Put(key, value string) { s.t.Helper(); s.Publish("$KV.shop."+key, value) }

// Document returns what the index holds under "type.id".
func (s *Shop) Document(key string) string {
	entry, err := s.Index.Get(s.t.Context(), key)
	if err != nil {
		return ""
	}
	return string(entry.Value())
}

// Sent counts how often a document has been written to the index, under any key.
func (s *Shop) Sent(document string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent[document]
}

// Await waits until the index holds this document.
func (s *Shop) Await(key, want string) {
	s.t.Helper()
	ratchettest.Eventually(s.t, func() error {
		if got := s.Document(key); got != want {
			return fmt.Errorf("the index has %q for %s, want %q", got, key, want)
		}
		return nil
	})
}

// Settle waits until there is no backlog, and this many records wait and are dead.
func (s *Shop) Settle(waiting, dead uint64) {
	s.t.Helper()
	ratchettest.Eventually(s.t, func() error {
		status, err := s.API.Status(s.t.Context())
		if backlog, _ := status.Backlog(); err == nil && (backlog > 0 || status.Waiting.Total != waiting || status.Dead.Total != dead) {
			return fmt.Errorf("backlog %d, waiting %v, dead %v", backlog, status.Waiting, status.Dead)
		}
		return err
	})
}
