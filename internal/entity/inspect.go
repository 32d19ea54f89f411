package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
)

// Inspection is one record as the source has it, as our state has it, and as the sinks should.
type Inspection struct {
	Key, Kind, ID string

	// Revision is the source's newest, or 0 if it lacks the key. Written is that revision's time.
	Revision uint64
	Written  time.Time
	// Deleted says that the newest revision is a hard or soft delete.
	Deleted bool

	// Stored is the zero value for a key that we have never seen.
	Stored Stored
	// Held says that an instance is working on the record now.
	Held bool

	Should Should
	// Reason says why the newest revision is malformed, Waits what the record needs, and Err why it cannot be built now.
	Reason string
	Waits  reconcile.Cause
	Err    error
	// Messages are those that would be sent, if it should be live.
	Messages []Addressed
	// Outdated says that the stored state does not show this yet: the engine has work to do, whether or not it knows.
	Outdated bool
	Finding  Finding
	// Sinks has an entry for each declared sink that has the record, is owed it, or should be.
	Sinks []SinkState
}

// Stored is a record's state.
type Stored struct {
	reconcile.State
	// Cause is what it waits for.
	Cause reconcile.Cause
	// Unfinished says that some sink is owed it or has yet to answer, or that its build is to be tried again.
	Unfinished bool
	// Updated is when the state was last written.
	Updated time.Time
}

// SinkState is what one sink has of a record.
type SinkState struct {
	Name string
	// Holding is the zero value if the sink has never been sent or owed the record.
	reconcile.Holding
	// Differs says that it should have something else.
	Differs bool
}

// Should is what the sinks ought to hold.
type Should string

// The sinks should hold Messages, nothing, or whatever they do.
const (
	ShouldBeLive Should = "live"
	ShouldBeGone Should = "gone"
	// ShouldKeep is for a record of which no good revision can be had: it is malformed, or the source lacks it.
	ShouldKeep Should = "keep"
	// ShouldBeUnknown is for a record whose build fails, or whose parent is out of date.
	ShouldBeUnknown Should = "unknown"
)

// Addressed is a message and the name of its sink.
type Addressed struct {
	Sink string
	deliver.Message
}

// Inspect calls visit for each of the distinct source keys, in any order. It calls the user's functions
// and lookups, and writes nothing. It needs only Attach, and its memory is bounded however large the values.
// If patience is above 0, a record that waits longer for a lookup is visited with an Err.
func (s *Syncer) Inspect(ctx context.Context, keys []string, patience time.Duration, visit func(Inspection) error) error {
	works, err := s.worksFor(keys, queue.Request{})
	if err != nil {
		return err
	}
	found, err := s.fetch(ctx, works, true)
	if err != nil {
		return err
	}
	return s.dryRun(ctx, found, cmp.Or(patience, time.Minute), func(w *work, held bool) error { return visit(s.inspection(w, held)) })
}

func (s *Syncer) worksFor(keys []string, request queue.Request) ([]*work, error) {
	works, now := make([]*work, len(keys)), reconcile.At(time.Now())
	all, item := make([]work, len(keys)), &queue.Item{Requests: []queue.Request{request}}
	for i, key := range keys {
		w := &all[i]
		w.key, w.item, w.asked = key, item, askedOf(item, now)
		w.kind, w.id = s.Route(key)
		if w.kind == nil {
			return nil, fmt.Errorf("no entity has the key %q", key)
		}
		works[i] = w
	}
	return works, nil
}

// dryRun plans works as a batch would, and visits each one instead of claiming it.
func (s *Syncer) dryRun(ctx context.Context, found *reading, patience time.Duration, visit func(w *work, held bool) error) error {
	held, err := s.apply(ctx, found, "none")
	if err != nil {
		return err
	}
	p, gate := s.newPlanner(ctx, nil, new(budget), deliver.Background), newGate(patience)
	p.dry = true
	defer gate.close()
	defer func() {
		for _, w := range found.works {
			p.budget.releaseChildren(w)
		}
	}()
	for works := slices.Clone(found.works); len(works) > 0; {
		ready := gate.sift(works)
		if len(ready) == 0 {
			gate.wait(ctx)
		}
		if err := cmp.Or(ctx.Err(), p.planAll(ctx, ready)); err != nil {
			return err
		}
		for _, w := range inPhase(ready, planned) {
			if w.parentBehind == "" && !w.hangs {
				w.conclude(&w.prior)
			}
			if err := visit(w, slices.Contains(held, w)); err != nil {
				return err
			}
			p.budget.release(w)
		}
		works = slices.DeleteFunc(works, func(w *work) bool { return w.phase == planned })
	}
	return nil
}

// declaredHoldings returns the holdings of a state that are this instance's concern.
func (s *Syncer) declaredHoldings(state *reconcile.State) []reconcile.Holding {
	return slices.DeleteFunc(slices.Clone(state.Sinks), func(h reconcile.Holding) bool {
		return !slices.ContainsFunc(s.sinks, func(k *Sink) bool { return k.Name() == h.Name() })
	})
}

func (s *Syncer) inspection(w *work, held bool) Inspection {
	in := Inspection{Key: w.key, Kind: w.kind.Name, ID: w.id, Held: held, Reason: w.in.Malformed, Err: w.err, Finding: w.finding}
	holdings := s.declaredHoldings(&w.stored)
	in.Stored = Stored{State: w.stored, Cause: w.stored.Cause(holdings), Updated: w.written}
	in.Stored.Unfinished = w.stored.Blocked.Kind != "" || w.stored.Interrupted || !w.stored.Tracked && w.stored.Dirty && w.stored.Reason == "" ||
		slices.ContainsFunc(holdings, func(h reconcile.Holding) bool { return h.Status == reconcile.Owed || h.Status == reconcile.Sending })
	if w.newest != nil {
		in.Revision, in.Written = w.newest.Number, time.Unix(0, w.newest.Written)
		in.Deleted = w.newest.deleted || w.in.Result == reconcile.Deleted && w.in.From == w.newest.Revision
	}
	in.Outdated = w.finding > Unnoted && w.finding != Vanished
	in.Waits = w.Next.Cause(nil)
	in.Sinks = w.sinkStates(holdings)
	switch {
	case w.parentBehind != "":
		kind, id := s.Route(w.parentBehind)
		in.Should, in.Waits, in.Outdated = ShouldBeUnknown, reconcile.Cause{Kind: reconcile.ParentBehind, Name: kind.Name, ID: id}, true
	case w.hangs:
		in.Should, in.Err = ShouldBeUnknown, errors.New("one of the entity's functions does not return")
	case w.in.Revoked:
		in.Should, in.Err = ShouldBeGone, nil
	case w.err != nil:
		in.Should = ShouldBeUnknown
	case w.in.Result == reconcile.Unavailable && (w.Next.Live || !w.Next.Deleted && w.stored.Sent == 0):
		in.Should = ShouldKeep
	case !w.Next.Live:
		in.Should = ShouldBeGone
	default:
		in.Should = ShouldBeLive
		for _, send := range w.builder.sends {
			for _, m := range send.messages {
				in.Messages = append(in.Messages, Addressed{send.sink.Name(), m})
			}
		}
	}
	return in
}

func (w *work) sinkStates(holdings []reconcile.Holding) (states []SinkState) {
	for _, h := range holdings {
		if !slices.ContainsFunc(w.sinks, func(s sinkPlan) bool { return s.key == h.Sink }) {
			states = append(states, SinkState{Name: h.Name(), Holding: h})
		}
	}
	for _, s := range w.sinks {
		state := SinkState{Name: s.Name(), Holding: w.stored.Holding(s.key), Differs: s.step == reconcile.Send}
		if s.situation.Adopt && state.Sink == "" {
			state.Holding = s.assigned
		}
		// A process that does not run the engine may not know a sink's target.
		if !s.unknown || state.Sink != "" {
			states = append(states, state)
		}
	}
	return states
}

// RemoveSends reports whether kind's Remove sends the named sink anything for id. One that fails is taken to.
func (s *Syncer) RemoveSends(kind *Kind, id, sink string) bool {
	b := &Builder{world: nowhere{}, syncer: s, kind: kind, id: id, deleted: true}
	return b.remove() != nil || slices.ContainsFunc(b.sends, func(send addressed) bool { return send.sink.Name() == sink })
}

// RemovesUnasked reports whether the named sink is sent a removal without any Remove, as a batch sink is.
func (s *Syncer) RemovesUnasked(sink string) bool {
	return slices.ContainsFunc(s.sinks, func(k *Sink) bool { return k.Name() == sink && k.batches })
}

// nowhere is a world that cannot be asked anything.
type nowhere struct{}

func (nowhere) parent(*Kind, string) (*parent, error)   { return nil, errUnread }
func (nowhere) answer(*Lookup, string) (*answer, error) { return nil, errUnread }
