package deliver

import (
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/reconcile"
)

// Flight is one unanswered request: a parcel, or a batch of them.
type Flight struct {
	Parcels []*Parcel

	line  *Line
	class *class
	// bytes is what the flight holds of its class.
	bytes  int
	one    [1]*Parcel
	cancel atomic.Pointer[func()]

	prev, next *Flight
	// since is when the sink last answered a flight ahead of this one.
	started, since time.Time
	landed         bool
	// answered makes sure that each owner hears once.
	answered atomic.Bool
}

func newFlight(l *Line, c *class, parcels []*Parcel, bytes int) *Flight {
	now := time.Now()
	f := &Flight{line: l, class: c, bytes: bytes, started: now, since: now}
	f.Parcels = append(f.one[:0], parcels...)
	return f
}

// OnTimeout sets what to call if no answer comes in time.
func (f *Flight) OnTimeout(cancel func()) { f.cancel.Store(&cancel) }

// start sends the flight, unless an owner objects. Owners object only when the whole instance has to hold back.
func (f *Flight) start() {
	var err error
	for _, p := range f.Parcels {
		if err = p.Owner.Check(); err != nil {
			err = untriedError{err}
			break
		}
	}
	if err == nil {
		err = f.line.transport.Start(f)
	}
	if err != nil {
		f.line.mu.Lock()
		f.line.land(f)
		f.line.mu.Unlock()
		f.tell(err, nil)
	}
}

func (f *Flight) giveUp() {
	if cancel := f.cancel.Load(); cancel != nil {
		(*cancel)()
	}
	f.tell(ErrTimeout, nil)
}

// tell gives each owner its own result, or all of them the same one if each is nil.
func (f *Flight) tell(all error, each []error) {
	if f.answered.Swap(true) {
		return
	}
	for i, p := range f.Parcels {
		if each != nil {
			all = each[i]
		}
		p.Owner.Done(p, all)
	}
}

// Finish ends the flight with one result for all of its parcels.
func (f *Flight) Finish(err error) { f.finish(err, nil) }

// finish takes an answer. One that comes after the timeout only teaches the window how slow the sink is.
func (f *Flight) finish(all error, each []error) {
	l, now := f.line, time.Now()
	l.mu.Lock()
	late := f.landed
	worked, unreachable := f.judge(all, each, late)
	if !unreachable && (worked || !late) {
		behind := f.next
		if late {
			behind = l.flights.first
		}
		if behind != nil {
			behind.since = now
		}
		l.heard = now
		l.window.observe(now.Sub(f.started), len(f.class.queue) > 0 && (worked || !l.window.batched))
	}
	if !worked && !late && len(f.Parcels) > 1 {
		l.window.overloaded()
	}
	l.land(f)
	var refused []*Parcel
	if unreachable {
		refused = l.shed(true)
	}
	l.pumpAndUnlock()
	if !late {
		f.tell(all, each)
	}
	fail(refused, ErrNoRoom)
}

// judge tells the sink's health of each result, and sums them up.
func (f *Flight) judge(all error, each []error, late bool) (worked, unreachable bool) {
	l := f.line
	for i, p := range f.Parcels {
		if each != nil {
			all = each[i]
		}
		switch outcome := Judge(all); {
		case outcome == reconcile.Queued:
			l.queued = time.Now()
			fallthrough
		case outcome == reconcile.Applied, outcome == reconcile.Rejected, outcome == reconcile.Conflict:
			worked = true
			l.Answered()
		case late, outcome == reconcile.Untried:
		case outcome == reconcile.Unreachable:
			unreachable = true
			l.Unreachable(all)
		default:
			l.Failed(p.ID, all)
		}
	}
	return worked, unreachable && !worked
}

// land frees the flight's room, once.
func (l *Line) land(f *Flight) {
	if f.landed {
		return
	}
	f.landed = true
	f.class.flying--
	f.class.flyingBytes -= f.bytes
	f.class.held -= len(f.Parcels)
	f.class.bytes -= f.bytes
	l.flights.remove(f)
}

// flights lists the unanswered flights, oldest first.
type flights struct{ first, last *Flight }

func (list *flights) push(f *Flight) {
	f.prev = list.last
	if list.last == nil {
		list.first = f
	} else {
		list.last.next = f
	}
	list.last = f
}

func (list *flights) remove(f *Flight) {
	if f.prev == nil {
		list.first = f.next
	} else {
		f.prev.next = f.next
	}
	if f.next == nil {
		list.last = f.prev
	} else {
		f.next.prev = f.prev
		if f.since.After(f.next.since) {
			f.next.since = f.since
		}
	}
	f.prev, f.next = nil, nil
}
