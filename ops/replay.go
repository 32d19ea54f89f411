package ops

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/dependency"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/ops/internal/text"
)

const (
	// replayPatience is how long Await waits while no letter is tried.
	replayPatience = 15 * time.Second
	// absenceLimit outlasts the moment in which a letter that gets another cause is not stored.
	absenceLimit = 200 * time.Millisecond
)

// A Replay follows the letters that were queued together. It is safe for concurrent use.
type Replay struct {
	api *API

	mu      sync.Mutex
	outcome Outcome
	untried []replayed
}

// replayed is a note as it was before its replay. The try removes it, or writes it again.
type replayed struct {
	notes.Ref
	seq    uint64
	absent time.Time
}

// An Outcome is what has become of a replay so far.
type Outcome struct {
	Queued uint64 `json:"queued"`
	// Cleared letters went through, and Failed ones are dead again. Waiting records need something else first.
	Cleared uint64 `json:"cleared,omitempty"`
	Failed  uint64 `json:"failed,omitempty"`
	Waiting uint64 `json:"waiting,omitempty"`
	// Stopped says that some are untried, and no instance runs.
	Stopped bool `json:"-"`
	// Down names the sinks that are down or failing, and so have yet to get what was cleared.
	Down []string `json:"down,omitempty"`
}

// Untried returns how many the service has yet to try.
func (o Outcome) Untried() uint64 { return o.Queued - o.Cleared - o.Failed - o.Waiting }

// String returns the outcome as a sentence or two.
func (o Outcome) String() string {
	queued := "Queued " + text.Plural(o.Queued, "dead letter") + " for replay"
	switch {
	case o.Queued == 0:
		return "There was nothing to replay."
	case o.Untried() == o.Queued && o.Stopped:
		return queued + ", but no instance is running. It begins when one starts."
	case o.Untried() == o.Queued:
		return queued + ". The service has tried none yet."
	}
	parts := []string{text.Count(o.Cleared) + " went live", text.Count(o.Failed) + " failed again"}
	if o.Waiting > 0 {
		parts = append(parts, text.Count(o.Waiting)+" waiting")
	}
	if o.Untried() > 0 {
		parts = append(parts, text.Count(o.Untried())+" not tried yet")
	}
	if o.Stopped {
		parts = append(parts, "and no instance is running")
	}
	if o.Cleared > 0 && len(o.Down) > 0 {
		parts[0] = text.Count(o.Cleared) + " cleared but held back by " + strings.Join(o.Down, " and ")
	}
	return "Replayed " + text.Plural(o.Queued, "record") + ": " + strings.Join(parts, ", ") + "."
}

// Replay queues dead letters for the service to try again, and returns how many.
// A key may also name a record that waits. An entity is built from its newest
// revision, so an overtaken one is never sent. A dead letter stays listed until
// it succeeds. progress may be nil.
func (a *API) Replay(ctx context.Context, selection Selection, progress func(Progress)) (uint64, error) {
	replay, err := a.StartReplay(ctx, selection, progress)
	return replay.Queued(), err
}

// StartReplay is Replay for a caller that wants the outcome. With an error, it returns what was queued before it.
func (a *API) StartReplay(ctx context.Context, selection Selection, progress func(Progress)) (*Replay, error) {
	replay := &Replay{api: a}
	chosen, err := a.choose(ctx, selection, notes.Dead, notes.Waiting)
	if err != nil {
		return replay, err
	}
	replay.outcome.Queued, err = a.each(ctx, selection, chosen, "Queueing", progress, func(page []notes.Note) error {
		if err := a.queueReplays(ctx, page); err != nil {
			return err
		}
		for _, note := range page {
			replay.untried = append(replay.untried, replayed{Ref: note.Ref, seq: note.Seq})
		}
		return nil
	})
	return replay, err
}

func (a *API) queueReplays(ctx context.Context, page []notes.Note) error {
	requests := map[string][]queue.Request{}
	for _, note := range page {
		requests[note.Queue] = append(requests[note.Queue], queue.Request{Key: note.Key, Reason: queue.Replay})
	}
	for name, requests := range requests {
		q := a.engine.Queue(name)
		if q == nil {
			return fmt.Errorf("%s is not declared here: run this with the service's own settings", name)
		}
		if err := q.Enqueue(ctx, 0, requests...); err != nil {
			return err
		}
	}
	return nil
}

// Queued returns how many were queued.
func (r *Replay) Queued() uint64 { return r.outcome.Queued }

// Outcome looks at the letters that were untried when it was last called.
func (r *Replay) Outcome(ctx context.Context) (Outcome, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var untried []replayed
	var err error
	for len(r.untried) > 0 && err == nil {
		page := r.untried[:min(len(r.untried), 500)]
		var left []replayed
		if left, err = r.judge(ctx, page); err == nil {
			untried, r.untried = append(untried, left...), r.untried[len(page):]
		}
		if len(untried) >= 2000 {
			break // they are tried in about this order, so the rest can wait
		}
	}
	r.untried = append(untried, r.untried...)
	outcome := r.outcome
	if err != nil {
		return outcome, err
	}
	reports, err := r.api.engine.Instances(ctx)
	outcome.Stopped = err == nil && len(reports) == 0 && len(r.untried) > 0
	for _, n := range r.api.neighbours(reports) {
		if n.Role == string(dependency.Sink) && (n.Down || n.Failing) {
			outcome.Down = append(outcome.Down, n.Name)
		}
	}
	return outcome, err
}

// judge counts those of page that have been tried, and returns the others.
func (r *Replay) judge(ctx context.Context, page []replayed) (untried []replayed, _ error) {
	var refs []notes.Ref
	for _, one := range page {
		refs = append(refs, one.As(notes.Dead), one.As(notes.Waiting))
	}
	found, err := r.api.engine.Notes().Find(ctx, refs...)
	if err != nil {
		return nil, err
	}
	seqs := map[notes.Ref]uint64{}
	for _, note := range found {
		seqs[note.Ref] = note.Seq
	}
	for _, one := range page {
		dead, waiting := seqs[one.As(notes.Dead)], seqs[one.As(notes.Waiting)]
		switch {
		case dead == one.seq:
			untried = append(untried, one)
		case dead != 0:
			r.outcome.Failed++
		case one.absent.IsZero():
			one.absent = time.Now()
			untried = append(untried, one)
		case time.Since(one.absent) < absenceLimit, waiting == one.seq && time.Since(one.absent) < 2*time.Second:
			// A try that finds a record still waiting leaves no trace, so that outcome is only given time.
			untried = append(untried, one)
		case waiting != 0:
			r.outcome.Waiting++
		default:
			r.outcome.Cleared++
		}
	}
	return untried, nil
}

// Await returns the outcome once all have been tried, no instance runs, or none has been tried for 15 s. progress may be nil.
func (r *Replay) Await(ctx context.Context, progress func(Progress)) (Outcome, error) {
	untried, moved := r.Queued(), time.Now()
	for {
		outcome, err := r.Outcome(ctx)
		if outcome.Untried() < untried {
			untried, moved = outcome.Untried(), time.Now()
		}
		if err != nil || untried == 0 || outcome.Stopped || time.Since(moved) > replayPatience {
			return outcome, err
		}
		Progress{Phase: "Replaying", Done: outcome.Queued - untried, Total: outcome.Queued}.report(progress)
		if !retry.Sleep(ctx, absenceLimit/2) {
			return outcome, ctx.Err()
		}
	}
}
