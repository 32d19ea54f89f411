package deliver

import (
	"math"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/dependency"
)

const (
	// maxBytes bounds what a class holds, queued and in flight.
	maxBytes = 8 << 20
	// behindFor is how long a line that was too slow goes on rationing its room.
	behindFor = 2 * time.Second
	tick      = 50 * time.Millisecond
)

// Line is the way to one sink or lookup.
type Line struct {
	*dependency.Dependency
	transport Transport

	mu       sync.Mutex
	maxWait  time.Duration
	classes  [classes]class
	flights  flights
	window   window
	pumping  bool
	watchdog *time.Timer
	// heard is when the sink last answered, and queued when it last only queued a message.
	heard, queued time.Time
}

// class is the state of one Class.
type class struct {
	queue []*Parcel
	// flying counts flights, and held and bytes count parcels that are queued or in flight.
	flying, held, bytes int
	flyingBytes         int
	// behind is when a parcel was last refused.
	behind   time.Time
	throttle func(working int) int
}

// NewLine returns a line on which a flight fails after timeout of silence.
func NewLine(health *dependency.Dependency, timeout time.Duration, transport Transport) *Line {
	l := &Line{Dependency: health, transport: transport, window: singles(timeout), maxWait: time.Second}
	if transport.Batches {
		l.window = batches(timeout)
	}
	for c := range l.classes {
		l.classes[c].throttle = health.Throttle()
	}
	health.SetWindow(int(l.window.size))
	return l
}

// SetMaxWait sets how long a parcel may expect to be queued. While it is, its record takes up room that others need.
func (l *Line) SetMaxWait(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.maxWait = wait
}

// Room returns how many more parcels of a class to submit. A line that keeps up has no limit.
// During an outage it has room for one now and then, which finds out whether the outage is over.
func (l *Line) Room(c Class) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	class := &l.classes[c]
	switch {
	case l.Down():
		return class.throttle(class.held)
	case class.bytes >= 2*maxBytes:
		return 0
	case time.Since(class.behind) > behindFor:
		return math.MaxInt
	}
	return max(l.capacity(l.maxWait)-class.held, 0)
}

// Refused tells the line that a parcel was not submitted for lack of room.
func (l *Line) Refused(c Class) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.classes[c].behind = time.Now()
}

// Capacity returns how many parcels of one class the sink can start on soon.
func (l *Line) Capacity() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.capacity(l.maxWait)
}

func (l *Line) capacity(wait time.Duration) int {
	latency := max(l.window.latency, time.Millisecond)
	if oldest := l.flights.first; oldest != nil {
		latency = max(latency, min(time.Since(oldest.started), time.Since(l.heard)))
	}
	return int(float64(l.window.parcels()) * (1 + float64(wait)/float64(latency)))
}

// QueuedSince reports whether the sink has only queued some message since then.
func (l *Line) QueuedSince(then time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queued.After(then)
}

// Submit queues parcels. Those submitted together can share a flight.
func (l *Line) Submit(parcels ...*Parcel) {
	now := time.Now()
	l.mu.Lock()
	for _, p := range parcels {
		p.queued, p.size = now, 0
		for _, m := range p.Messages {
			p.size += len(m.Data)
		}
		class := &l.classes[p.Class]
		class.queue = append(class.queue, p)
		class.held++
		class.bytes += p.size
	}
	if l.watchdog == nil && len(parcels) > 0 {
		l.watchdog = time.AfterFunc(tick, l.watch)
	}
	l.pumpAndUnlock()
}

// pumpAndUnlock starts what fits. One goroutine does so at a time, so flights go out in the order of their list.
func (l *Line) pumpAndUnlock() {
	defer l.mu.Unlock()
	if l.pumping {
		return
	}
	l.pumping = true
	for f := l.take(); f != nil; f = l.take() {
		l.mu.Unlock()
		f.start()
		l.mu.Lock()
	}
	l.pumping = false
}

// take returns the next flight of the first class that has room for one.
func (l *Line) take() *Flight {
	for c := range l.classes {
		class := &l.classes[c]
		if len(class.queue) == 0 || class.flying >= int(l.window.size) || class.flyingBytes >= maxBytes {
			continue
		}
		count, bytes := 1, class.queue[0].size
		for _, p := range class.queue[1:min(len(class.queue), l.window.batch)] {
			if p.Target != class.queue[0].Target || bytes+p.size > max(l.window.batch, firstBatch)*bytesEach {
				break
			}
			count, bytes = count+1, bytes+p.size
		}
		f := newFlight(l, class, class.queue[:count], bytes)
		clear(class.queue[:count])
		class.queue = class.queue[count:]
		class.flying++
		class.flyingBytes += bytes
		l.flights.push(f)
		return f
	}
	return nil
}

// watch times flights out, and refuses what has been queued for too long.
// A flight that waits in a queue which is moving is not late, so a sink that slows down is sent no duplicates.
func (l *Line) watch() {
	l.mu.Lock()
	var late []*Flight
	for f := l.flights.first; f != nil && time.Since(f.since) > l.window.patience; f = l.flights.first {
		l.land(f)
		l.window.overloaded()
		late = append(late, f)
	}
	silent := len(late) > 0 && l.heard.Before(late[0].started)
	refused := l.shed(silent)
	l.SetWindow(int(l.window.size))
	if l.flights.first == nil && l.classes[Urgent].held+l.classes[Fresh].held+l.classes[Background].held == 0 {
		l.watchdog = nil
	} else {
		l.watchdog.Reset(tick)
	}
	l.mu.Unlock()

	if silent {
		l.Unreachable(ErrTimeout)
	}
	for _, f := range late {
		f.giveUp()
	}
	fail(refused, ErrNoRoom)
	l.mu.Lock()
	l.pumpAndUnlock()
}

// shed takes off each queue what the sink will not get to soon, or all of it in an outage.
func (l *Line) shed(down bool) (refused []*Parcel) {
	if down {
		l.window.size = l.window.least
	}
	for c := range l.classes {
		class := &l.classes[c]
		keep := 0
		switch {
		case len(class.queue) == 0, !down && time.Since(class.queue[0].queued) < l.maxWait:
			continue
		case !down:
			keep = max(l.capacity(l.maxWait)-l.window.parcels(), 0)
			if time.Since(class.queue[0].queued) > 4*l.maxWait {
				keep = 0 // flights that get no answer fill the window, while those of another class do get one
			}
		}
		if keep >= len(class.queue) {
			continue
		}
		class.behind = time.Now()
		for _, p := range class.queue[keep:] {
			class.held--
			class.bytes -= p.size
			refused = append(refused, p)
		}
		clear(class.queue[keep:])
		class.queue = class.queue[:keep]
	}
	return refused
}

func fail(parcels []*Parcel, err error) {
	for _, p := range parcels {
		p.Owner.Done(p, err)
	}
}
