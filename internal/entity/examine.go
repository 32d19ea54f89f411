package entity

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// Verdict is what a request would do to a record. It is valid only during the visit.
type Verdict struct {
	Key  string
	Kind *Kind
	ID   string
	// State is as it is stored, at sequence Seq and at the time Written.
	State   *reconcile.State
	Seq     uint64
	Written time.Time
	// Held says that an instance is working on the record now.
	Held bool
	// Newest is zero if the source lacks the key, or cannot be asked for it.
	Newest  reconcile.Revision
	Askable bool

	// ParentBehind is the key of a parent that must be brought up to date before anything can be said.
	ParentBehind string
	Finding      Finding
	// Sends lists the sinks that would be sent the record.
	Sends []*Sink
	// Unavailable says that it is live, and that no good revision of it can be had.
	Unavailable bool
	// Unlinked says that it has parents, and no state yet.
	Unlinked bool
}

// Examine is Inspect for the audit: it tries request on each key, and is as cheap as can be for one that is in step.
// states may have the keys' stored states, if they have been read already.
func (s *Syncer) Examine(ctx context.Context, keys []string, states []store.Entry, request queue.Request, visit func(*Verdict)) error {
	works, err := s.worksFor(keys, request)
	if err != nil {
		return err
	}
	found := &reading{works: works, states: states, markers: make([]reconcile.Marker, len(works)), vouched: true}
	if states == nil {
		if found, err = s.fetch(ctx, works, false); err != nil {
			return err
		}
	}
	var v Verdict
	return s.dryRun(ctx, found, 2*lookupTimeout, func(w *work, held bool) error {
		v = Verdict{
			Key: w.key, Kind: w.kind, ID: w.id, State: &w.stored, Seq: w.seq, Written: w.written, Held: held, Askable: validID(w.id),
			ParentBehind: w.parentBehind, Finding: w.finding, Sends: v.Sends[:0], Unavailable: w.in.Result == reconcile.Unavailable && w.Next.Live,
			Unlinked: w.seq == 0 && len(w.parents) > 0,
		}
		if w.newest != nil {
			v.Newest = w.newest.Revision
		}
		for _, sink := range w.sinks {
			if sink.step == reconcile.Send {
				v.Sends = append(v.Sends, sink.Sink)
			}
		}
		switch {
		case w.hangs, w.parentBehind != "":
			v.Finding = Unbuilt
		case v.Finding == InStep && (w.lost || !w.Next.Same(&w.stored) && len(s.jobsOf(&w.stored)) == 0):
			v.Finding = Unnoted
		}
		visit(&v)
		return nil
	})
}

// jobsOf returns the queues that must have a job for a record in this state.
func (s *Syncer) jobsOf(state *reconcile.State) (queues []*queue.Queue) {
	if state.Blocked.Kind != "" {
		if from := s.backlogOf(state.Blocked); from != nil {
			return []*queue.Queue{from.queue}
		}
		return []*queue.Queue{s.queue}
	}
	for _, h := range state.Sinks {
		if h.Status != reconcile.Owed && h.Doubt.Repeat == 0 {
			continue
		}
		at := slices.IndexFunc(s.sinks, func(k *Sink) bool { return k.destination().key == h.Sink })
		switch {
		case at < 0:
		case h.Status == reconcile.Owed:
			queues = append(queues, s.sinks[at].backlogFor(h).queue)
		default:
			queues = append(queues, s.queue)
		}
	}
	return queues
}

// Stranded returns a function that reports whether a record waits for a job that is gone.
// A job is stored after its state, so a queue whose oldest job is much newer cannot have it.
func (s *Syncer) Stranded(ctx context.Context) func(*Verdict) bool {
	oldest := map[*queue.Queue]time.Time{}
	return func(v *Verdict) bool {
		return slices.ContainsFunc(s.jobsOf(v.State), func(q *queue.Queue) bool {
			at, asked := oldest[q]
			if !asked {
				at, _ = q.OldestJob(ctx) // a job too many does no harm
				oldest[q] = at
			}
			return at.IsZero() || at.Sub(v.Written) > 2*s.config.Lease
		})
	}
}

// AwaitsJob reports whether a record in this state needs any job or task to go on.
func (s *Syncer) AwaitsJob(state *reconcile.State) bool {
	return len(s.jobsOf(state)) > 0 || slices.ContainsFunc(state.Needs, func(n reconcile.Need) bool { return n.Lookup && !n.Never })
}
