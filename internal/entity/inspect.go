package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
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
	// Marker is "1", "!del" or "".
	Marker string

	Should Should
	// Reason says why the newest revision is malformed, Waits what the record needs, and Err why it cannot be built now.
	Reason, Waits string
	Err           error
	// Messages are those that would be sent, if it should be live.
	Messages []Addressed
	// Outdated says that the stored state does not show this yet: the engine has work to do, whether or not it knows.
	Outdated bool
}

// Stored is a record's state.
type Stored struct {
	// Seen is the newest revision that we worked on, and Good the newest good one. Both may be 0.
	Seen, Good uint64
	// Live says that the sinks hold Good, and Deleted that it is a delete. Unfinished says that this is still being retried.
	Live, Deleted, Unfinished bool
	Attempts                  int
	Reason, Waits             string
	// Sent is when messages last went out, and Updated when the state was last written.
	Sent, Updated time.Time
	// Unsure is when a send was last left without an answer.
	Unsure time.Time
	// Needs lists "kind:id" for its parents, and for the lookups that it lacks.
	Needs []string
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
	Message
}

// Inspect calls visit for each of the distinct source keys, in any order. It calls the user's functions
// and lookups, and writes nothing. It needs only Attach, and its memory is bounded however large the values.
// If patience is above 0, a record that waits longer for a lookup is visited with an Err.
func (s *Syncer) Inspect(ctx context.Context, keys []string, patience time.Duration, visit func(Inspection) error) error {
	if _, err := s.source.Open(ctx); err != nil {
		return err
	}
	if s.markers != nil {
		if _, err := s.markers.Open(ctx); err != nil {
			return err
		}
	}
	works := make([]*work, len(keys))
	for i, key := range keys {
		w := &work{item: &queue.Item{Key: key, Requests: []queue.Request{{Key: key, Reason: Repair}}}}
		if w.kind, w.id = s.Route(key); w.kind == nil {
			return fmt.Errorf("no entity has the key %q", key)
		}
		works[i] = w
	}
	found, err := s.fetch(ctx, works, false)
	if err != nil {
		return err
	}
	busy, err := s.apply(ctx, found, "none")
	if err != nil {
		return err
	}
	p, gate := s.newPlanner(new(atomic.Int64)), newGate()
	p.uncached = true
	defer gate.close()
	for began := time.Now(); len(works) > 0; {
		ready := gate.sift(works)
		if len(ready) == 0 && patience > 0 && time.Since(began) > patience {
			for _, w := range works {
				w.stage, w.plan = planned, plan{err: errors.New("a lookup has not answered yet")}
			}
			ready = works
		} else if len(ready) == 0 {
			gate.wait(ctx)
		}
		if err := cmp.Or(ctx.Err(), p.planAll(ctx, ready)); err != nil {
			return err
		}
		for _, w := range inStage(ready, planned) {
			if err := visit(w.inspection(slices.Contains(busy, w))); err != nil {
				return err
			}
			p.release(w)
			w.plan = plan{}
		}
		works = slices.DeleteFunc(works, func(w *work) bool { return w.stage == planned })
	}
	return nil
}

// Pending reports whether some parent's children are still to be built again, and whether a resync is still to end.
func (s *Syncer) Pending(ctx context.Context) (waking, scanning bool, err error) {
	tasks := queueName + ".task."
	entries, err := s.env.Jobs.Fetch(ctx, store.Query{Next: tasks + wakeTask + ".*", Seq: 1}, store.Query{Next: tasks + resyncTask + ".*", Seq: 1})
	return entries[0].Seq != 0, entries[1].Seq != 0, err
}

func (w *work) inspection(held bool) Inspection {
	in := Inspection{
		Key: w.item.Key, Kind: w.kind.Name, ID: w.id, Stored: w.stored(), Held: held, Marker: string(w.marker),
		Reason: w.next.Reason, Waits: w.next.Waits, Err: w.err, Outdated: !w.next.same(&w.prior),
	}
	if w.newest != nil {
		in.Revision, in.Written = w.newest.Revision, time.Unix(0, w.newest.Time)
		in.Deleted = w.newest.deleted || errors.Is(w.newest.err, flat.ErrDeleted)
	}
	switch {
	case w.parentBehind != "":
		in.Should, in.Waits, in.Outdated = ShouldBeUnknown, "needs "+w.parentBehind+" to be synced first", true
	case w.err != nil:
		in.Should = ShouldBeUnknown
	case !w.sending:
		in.Should = ShouldKeep
		in.Outdated = w.next.Seen != w.prior.Seen
	case !w.next.Live:
		in.Should = ShouldBeGone
	default:
		in.Should = ShouldBeLive
		for i := range w.sends {
			in.Messages = append(in.Messages, Addressed{w.sends[i].sink.Name(), w.sends[i].message})
		}
	}
	return in
}

func (w *work) stored() Stored {
	prior := &w.prior
	stored := Stored{
		Seen: prior.Seen.Revision, Good: prior.good().Revision, Live: prior.Live, Deleted: prior.Deleted,
		Unfinished: prior.Dirty, Attempts: prior.Attempts, Reason: prior.Reason, Waits: prior.Waits, Updated: w.written,
	}
	if prior.Sent != 0 {
		stored.Sent = time.UnixMicro(prior.Sent)
	}
	if prior.Unsure != 0 {
		stored.Unsure = time.UnixMicro(prior.Unsure)
	}
	for _, n := range prior.Needs {
		stored.Needs = append(stored.Needs, n.Kind+":"+n.ID)
	}
	return stored
}
