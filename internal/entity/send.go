package entity

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	quickTries = 3
	// holdLimit is how long a record's claim waits for a sink. After that only the sink is kept from the record.
	holdLimit = 2500 * time.Millisecond
)

var errStopping = errors.New("not tried: the instance is stopping")

// send is one record on its way to one sink.
type send struct {
	batch *batch
	work  *work
	sink  *sinkPlan
	class deliver.Class
	// first is its parcel, or the first of them.
	first deliver.Parcel

	// The batch's mutex guards the rest. left counts the parcels without a result.
	left, tries int
	answer      reconcile.Answer
	err         error
	// applied says that some of its messages were, and lingers that the claim did not wait for the rest.
	applied, lingers bool
}

// rooms has what is left of each line's room in one round.
type rooms map[roomKey]int

type roomKey struct {
	line  *deliver.Line
	class deliver.Class
}

func (r rooms) take(line *deliver.Line, class deliver.Class) bool {
	key := roomKey{line, class}
	room, asked := r[key]
	if !asked {
		room = line.Room(class)
	}
	r[key] = room - 1
	if room == 0 {
		line.Refused(class)
	}
	return room > 0
}

// admit picks the sinks that are sent the record now, and writes the next state as it will be if they confirm it.
// The others are owed the record.
func (b *batch) admit(w *work, rooms rooms, now reconcile.Time) {
	version := max(now, w.prior.Sent+1)
	for i := range w.sinks {
		version = max(version, w.sinks[i].assigned.Above+1)
	}
	for i := range w.sinks {
		s := &w.sinks[i]
		class := b.class
		if s.assigned.Urgent {
			class = deliver.Urgent
		}
		if s.step != reconcile.Send || !b.admits(w, s, rooms, class) {
			s.messages = nil
			continue
		}
		s.send = &send{batch: b, work: w, sink: s, class: class, answer: reconcile.Answer{Version: version}}
		s.situation.Queues = s.situation.Held.Version != 0 && s.line.QueuedSince(s.situation.Held.Version.Std())
		s.holding = reconcile.Resolve(&s.situation, s.assigned, s.send.answer)
		w.Next.Sent = version
	}
	w.conclude(&w.prior)
}

func (b *batch) admits(w *work, s *sinkPlan, rooms rooms, class deliver.Class) bool {
	held := s.situation.Held
	switch {
	case s.unknown:
		return false
	case b.backlog != nil && b.backlog.sink != nil:
		return b.backlog.sink == s.Sink // its backlog keeps to its pace
	case w.asked.onlyAudit && held.Status == reconcile.Owed && held.Urgent == s.assigned.Urgent:
		return false
	}
	return rooms.take(s.line, class)
}

func (p *plan) sendsNow() bool {
	return slices.ContainsFunc(p.sinks, func(s sinkPlan) bool { return s.send != nil })
}

// launch stores the shares of claimed works, and starts their sends.
func (b *batch) launch(ctx context.Context, works []*work) error {
	if err := b.putShares(ctx, slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return !w.storesShare })); err != nil {
		return err
	}
	if err := b.putChildren(ctx, works); err != nil {
		return err
	}
	tracer := telemetry.NewTracer()
	parcels := map[*deliver.Line][]*deliver.Parcel{}
	var sending []*work
	for _, w := range works {
		b.reportStart(ctx, w)
		b.leaveRounds(w)
		if !w.sendsNow() {
			b.Done(w.item)
			continue
		}
		var header nats.Header
		if n := len(w.item.Deliveries); n > 0 {
			header = w.item.Deliveries[n-1].Header
		}
		var traced context.Context
		traced, w.span = tracer.Start(ctx, w.kind.span, w.key, header)
		for i := range w.sinks {
			if s := &w.sinks[i]; s.send != nil {
				parcels[s.line] = s.send.pack(traced, parcels[s.line])
				w.unanswered++
			}
		}
		sending = append(sending, w)
	}
	if len(sending) > 0 {
		b.timers = append(b.timers, time.AfterFunc(holdLimit, func() { b.stopWaiting(sending) }))
	}
	for line, list := range parcels {
		if len(parcels) > 1 {
			line.SetMaxWait(sharedWait)
		}
		line.Submit(list...)
	}
	return nil
}

// pack appends the send's parcels.
func (m *send) pack(ctx context.Context, parcels []*deliver.Parcel) []*deliver.Parcel {
	s := m.sink
	m.first = deliver.Parcel{
		Ctx: ctx, Owner: m, Class: m.class, Target: s.store, Type: m.work.kind.Name, ID: m.work.id,
		Version: uint64(m.answer.Version), Removed: s.situation.Want.Print == reconcile.Absent, Messages: s.messages, //nolint:gosec // a time after 1970
	}
	m.left, parcels = 1, append(parcels, &m.first)
	if !s.batches {
		m.left, m.first.Messages = len(s.messages), s.messages[:1]
		for i := 1; i < len(s.messages); i++ {
			next := m.first
			next.Messages = s.messages[i : i+1]
			parcels = append(parcels, &next)
		}
	}
	return parcels
}

// Check implements deliver.Owner.
func (m *send) Check() error {
	switch {
	case !m.batch.Ticket.Held():
		return queue.ErrLapsed
	case m.batch.hurried():
		return errStopping
	}
	return nil
}

// Done implements deliver.Owner.
func (m *send) Done(p *deliver.Parcel, err error) {
	b, outcome := m.batch, deliver.Judge(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	if outcome == reconcile.Failed && m.triesAgain(err) {
		m.answer.Doubtful = true
		time.AfterFunc(retry.Quick.Delay(m.tries), func() { m.sink.line.Submit(p) })
		return
	}
	m.applied = m.applied || outcome <= reconcile.Queued
	if outcome > m.answer.Outcome {
		m.answer.Outcome, m.err = outcome, err
	}
	m.left--
	switch {
	case m.left > 0:
	case m.lingers:
		select {
		case b.answers <- struct{}{}:
		default:
		}
	default:
		m.work.unanswered--
		if m.work.unanswered == 0 {
			b.Done(m.work.item)
		}
	}
}

// triesAgain reports whether a failure earns a quick retry: only a first one does, from a sink that works for others.
func (m *send) triesAgain(err error) bool {
	m.tries++
	return m.tries < quickTries && m.sink.assigned.Attempts == 0 && !m.lingers && !errors.Is(err, deliver.ErrTimeout) && !m.sink.line.Report().Failing
}

// stopWaiting hands the works that a sink has yet to answer for to the commit.
func (b *batch) stopWaiting(works []*work) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range works {
		if w.unanswered == 0 {
			continue
		}
		for i := range w.sinks {
			if m := w.sinks[i].send; m != nil && m.left > 0 {
				m.lingers, b.lingering = true, append(b.lingering, m)
			}
		}
		w.unanswered = 0
		w.item.Linger()
		b.Done(w.item)
	}
}

// resolve returns the holding that the send's answer leads to. Every parcel must have its result.
func (m *send) resolve(now reconcile.Time) reconcile.Holding {
	s, answer := m.sink, m.answer
	s.situation.Now, s.situation.Queues = now, s.situation.Queues || answer.Outcome == reconcile.Queued
	answer.Doubtful = answer.Doubtful || m.applied && answer.Outcome > reconcile.Queued
	answer.Alone = answer.Outcome == reconcile.Failed && !s.line.Report().Failing
	if conflict, ok := errors.AsType[deliver.ConflictError](m.err); ok {
		answer.Stored = reconcile.Time(conflict.Stored) //nolint:gosec // VersionConflict has checked it
	}
	if answer.Outcome == reconcile.Rejected {
		answer.Reason = reason(m.failure())
	}
	return reconcile.Resolve(&s.situation, s.assigned, answer)
}

func (m *send) failure() error { return &sinkError{m.sink.Name(), m.err} }

type sinkError struct {
	sink string
	err  error
}

func (e *sinkError) Error() string { return e.sink + ": " + e.err.Error() }

// awaitLingering stores each late answer as a request, and takes a key off the ticket once it has them all.
// What is left when the time to drain is up is recovered by another instance.
func (b *batch) awaitLingering(ctx context.Context) {
	for {
		var requests []queue.Request
		var keys []string
		b.mu.Lock()
		waiting := b.lingering[:0]
		for _, m := range b.lingering {
			if m.left > 0 {
				waiting = append(waiting, m)
				continue
			}
			late := lateAnswer{b.Ticket.ID, m.resolve(reconcile.At(time.Now()))}
			requests = append(requests, queue.Request{Key: m.work.key, Reason: answered, Data: store.Encode(late)})
			keys = append(keys, m.work.key)
		}
		b.lingering = waiting
		open := map[string]bool{}
		for _, m := range waiting {
			open[m.work.key] = true
		}
		b.mu.Unlock()
		slices.Sort(keys)
		keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return open[key] })

		if len(requests) > 0 && b.queue.Persist(ctx, func() error { return b.queue.Enqueue(ctx, 0, requests...) }) != nil ||
			len(keys) > 0 && b.queue.Persist(ctx, func() error { return b.Ticket.Close(ctx, keys) }) != nil || len(open) == 0 {
			return
		}
		select {
		case <-b.answers:
			retry.Sleep(ctx, 50*time.Millisecond) // for those that come with it
		case <-ctx.Done():
			return
		}
	}
}
