package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/lossless"
)

// Simulator runs an inbox's handler in a test, with no server and on a clock that the test moves. Steps, retries,
// signals, cancels and ordering keys work as in an engine. Each method returns once every event has gone as far as it
// can, one event at a time. Use it from one goroutine.
type Simulator[T any] struct {
	config Config[T]
	limits limits
	clock  time.Time
	added  int64
	events map[string]*simulated
	// signals is by ID and name, and crashes by step.
	signals map[[2]string][]byte
	crashes map[string]crash
}

type crash int

const (
	crashIn crash = iota + 1
	crashAfter
)

// simulated is an event, and the host of its attempts.
type simulated struct {
	record
	id     string
	reason string
	cancel bool
	// hasTurn says that it has started, and ended how it did.
	hasTurn bool
	ended   State

	clock   *time.Time
	signals map[[2]string][]byte
	crashes map[string]crash

	// mu guards these, and crashes, during an attempt. Durable has the steps that would survive a crash.
	mu      sync.Mutex
	durable []step
	dead    bool
}

// Simulate returns a Simulator for the inbox that cfg declares. Its clock starts at the present time.
func Simulate[T any](cfg Config[T]) *Simulator[T] {
	return &Simulator[T]{
		config: cfg, limits: cfg.limits(), clock: time.Now().Truncate(time.Millisecond),
		events: map[string]*simulated{}, signals: map[[2]string][]byte{}, crashes: map[string]crash{},
	}
}

// Add is [Inbox.Add].
func (s *Simulator[T]) Add(events ...T) error {
	if s.config.ID == nil || s.config.Handle == nil {
		return errors.New("the inbox needs an ID function and a Handle function")
	}
	var arrived []*simulated
	for _, event := range events {
		data, err := lossless.Marshal(event)
		id := s.config.ID(event)
		if err = cmp.Or(err, checkID(id)); err != nil {
			return err
		}
		s.added++
		e := &simulated{id: id, record: record{Added: s.added, data: data}, clock: &s.clock, signals: s.signals, crashes: s.crashes}
		if s.config.Order != nil {
			e.Place = newPlace(s.config.Order(event))
		}
		arrived = append(arrived, e)
	}
	for _, e := range arrived {
		s.events[e.id] = cmp.Or(s.events[e.id], e)
	}
	s.settle()
	return nil
}

// Signal is [Inbox.Signal].
func (s *Simulator[T]) Signal(id, name string, value any) error {
	data, err := lossless.Marshal(value)
	if err = cmp.Or(err, checkID(id), checkSignalName(name)); err != nil {
		return err
	}
	e := cmp.Or(s.events[id], &simulated{})
	switch key := [2]string{id, name}; {
	case slices.Contains(e.record.signals(), name):
	case e.ended == Done, e.ended == Cancelled:
		return ErrEnded
	case s.signals[key] == nil, e.ended == Dead:
		s.signals[key] = data
	}
	s.settle()
	return nil
}

// Cancel is [Inbox.Cancel].
func (s *Simulator[T]) Cancel(id string) error {
	switch e := s.events[id]; {
	case e == nil:
		return fmt.Errorf("event %q: %w", id, ratchet.ErrNotFound)
	case e.ended == Done, e.ended == Dead:
		return ErrEnded
	default:
		e.cancel = true
	}
	s.settle()
	return nil
}

// Get is [Inbox.Get]. The State of an unknown event is empty.
func (s *Simulator[T]) Get(id string) Status {
	switch e := s.events[id]; {
	case e == nil:
		return Status{}
	case e.ended == Dead:
		return e.deadStatus(e.reason)
	default:
		return e.status()
	}
}

// Advance moves the clock on by d. On the way, each sleep, timeout and retry happens at its time.
func (s *Simulator[T]) Advance(d time.Duration) {
	for end := s.clock.Add(d); s.clock.Before(end); s.settle() {
		next := end
		for _, e := range s.events {
			if due := time.UnixMilli(e.Due); e.ended == "" && due.After(s.clock) && due.Before(next) {
				next = due
			}
		}
		s.clock = next
	}
}

// CrashIn has the instance die once, when the named step has next had its effect but is not stored yet.
// Another takes over at once, and runs the step again with [Run.MayHaveRun] true.
func (s *Simulator[T]) CrashIn(step string) { s.crashes[step] = crashIn }

// CrashAfter has the instance die once, just after the named step is next stored. Another takes over at once.
func (s *Simulator[T]) CrashAfter(step string) { s.crashes[step] = crashAfter }

func (s *Simulator[T]) settle() {
	for again := true; again; {
		again = false
		turns := map[string]bool{}
		for _, e := range slices.SortedFunc(maps.Values(s.events), compareTurns) {
			if e.ended != "" {
				continue
			}
			if e.Place != nil && (e.begun() || !e.cancel) {
				if turns[e.Place.Key] {
					continue
				}
				turns[e.Place.Key], e.hasTurn = true, true
			}
			if e.ready() {
				s.try(e)
				again = true
			}
		}
	}
}

func compareTurns(a, b *simulated) int {
	rank := func(e *simulated) []int64 {
		switch {
		case e.Place == nil, e.hasTurn:
			return []int64{0, 0, e.Added}
		default:
			return []int64{1, e.Place.Version, e.Added}
		}
	}
	return slices.Compare(rank(a), rank(b))
}

func (e *simulated) ready() bool {
	return !time.UnixMilli(e.Due).After(*e.clock) || e.cancel && !e.has(cancelMark) ||
		slices.ContainsFunc(e.Awaits, func(name string) bool { return e.signals[[2]string{e.id, name}] != nil })
}

func (s *Simulator[T]) try(e *simulated) {
	if e.cancel {
		e.markCancelled()
	}
	e.Due, e.durable, e.dead = 0, nil, false
	before := e.record
	before.Steps, before.Begun = slices.Clone(e.Steps), slices.Clone(e.Begun)
	a := &attempt{limits: &s.limits, host: e, id: e.id, room: roomIn(defaultPayload), record: &e.record}
	var handler sync.WaitGroup
	handler.Go(func() { // the handler may end its goroutine
		a.run(context.Background(), func(ctx context.Context, run *Run) error { return s.config.call(ctx, run, &e.record) })
	})
	handler.Wait()
	switch v := a.conclude(); {
	case e.dead:
		before.adopt(e.durable)
		e.record, e.Crashed = before, true
	case v.state == Dead:
		e.record, e.ended, e.reason = e.revivable(), Dead, v.reason
	default:
		e.record = e.after(v)
		e.ended = e.End
	}
}

func (e *simulated) now() time.Time  { return *e.clock }
func (e *simulated) cancelled() bool { return e.cancel }

func (e *simulated) leaving() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dead
}

func (e *simulated) keep(s step) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dead {
		return false
	}
	name := s.owner()
	if e.crashes[name] != crashIn {
		e.durable = append(e.durable, s)
	}
	e.dead = e.crashes[name] != 0
	delete(e.crashes, name)
	return !e.dead
}

func (e *simulated) signal(name string) ([]byte, error) { return e.signals[[2]string{e.id, name}], nil }

func (e *simulated) skipped(step string) {
	panic("inbox: step " + step + " was started after its handler had returned")
}
