package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/deliver"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
)

const (
	// A batch waits this long for a lookup, a parent's batch or a call of Build. Then the record goes to a backlog.
	batchPatience = time.Second
	// buildTimeout is how long a Build has in the backlog of slow ones.
	buildTimeout = 30 * time.Second
)

// planner works out what should happen to records, and writes nothing.
type planner struct {
	*Syncer
	// backlog is where the records come from, or nil.
	backlog *backlog
	budget  *budget
	class   deliver.Class
	// dry is set for a planner that makes no claim, which would show a cached share to be old.
	dry bool
	// life outlasts each call of user code, as the lookups that it starts must.
	life context.Context //nolint:containedctx // a planner lives for one batch

	mu sync.Mutex
	// answers last for the batch, so that a work which waited for one is sure to get it.
	answers map[reconcile.Need]*answer
	// parents last for one round.
	parents map[reconcile.Need]*parent
}

func (s *Syncer) newPlanner(ctx context.Context, from *backlog, budget *budget, class deliver.Class) *planner {
	s.dropStaleCaches()
	s.payload.Store(s.env.JS.Conn().MaxPayload())
	return &planner{Syncer: s, backlog: from, budget: budget, class: class, life: ctx, answers: map[reconcile.Need]*answer{}}
}

// The reasons why a plan cannot be made yet.
var (
	errUnread    = errors.New("a parent has not been read yet")
	errNoHistory = errors.New("the key's history has not been read yet")
	errNoBudget  = errors.New("too much has been built already")
)

// pauseError says to plan again when a channel closes.
type pauseError struct{ until <-chan struct{} }

func (pauseError) Error() string { return "an answer is on its way" }

// behindError says that the source has a change to a parent which its share does not show yet.
type behindError struct{ key string }

func (behindError) Error() string { return "a parent is out of date" }

// premature reports whether err says only that the plan cannot be made yet.
func premature(err error) bool {
	_, pause := errors.AsType[pauseError](err)
	_, behind := errors.AsType[behindError](err)
	return pause || behind || errors.Is(err, errUnread) || errors.Is(err, errNoHistory)
}

// attempt is the result of one try at a plan.
type attempt struct {
	plan *plan
	err  error
}

// planAll takes each work that is toPlan to planned or paused, reading whatever it turns out to need.
func (p *planner) planAll(ctx context.Context, works []*work) error {
	p.mu.Lock()
	p.parents = map[reconcile.Need]*parent{}
	p.mu.Unlock()
	if err := p.load(ctx, inPhase(works, toPlan)); err != nil {
		return err
	}
	for works = inPhase(works, toPlan); len(works) > 0; works = inPhase(works, toPlan) {
		var malformed []*work
		var wants []want
		var later <-chan struct{}
		for i, a := range p.attemptAll(ctx, works) {
			w := works[i]
			switch pause, isPause := errors.AsType[pauseError](a.err); {
			case a.err == nil:
				w.phase, w.plan, w.built = planned, a.plan, a.plan.bytes
				p.budget.releaseChildren(w)
			case isPause:
				w.phase, w.pausedOn = paused, pause.until
				if w.pausedSince.IsZero() {
					w.pausedSince = time.Now()
				}
			case errors.Is(a.err, errNoBudget):
				if later == nil {
					later = moment()
				}
				w.phase, w.pausedOn = paused, later
			case errors.Is(a.err, errNoHistory):
				malformed = append(malformed, w)
			default:
				if unread, ok := errors.AsType[unreadChildrenError](a.err); ok {
					wants = append(wants, want{w, unread.kind})
				}
			}
		}
		if err := cmp.Or(ctx.Err(), p.readParents(ctx), p.readChildren(ctx, wants), p.loadHistory(ctx, malformed)); err != nil {
			return err
		}
	}
	return nil
}

// attemptAll calls the user's functions for each work. One that takes too long is tried again without Decode and Build.
func (p *planner) attemptAll(ctx context.Context, works []*work) []*attempt {
	limit := batchPatience
	if p.dry || p.backlog != nil && p.backlog.slow {
		limit = buildTimeout
	}
	destinations, notice, now := p.destinations(), p.notice.Load(), reconcile.At(time.Now())
	drafts := make([]draft, len(works)) // copies, which a call that is given up on may go on reading
	for i, w := range works {
		p.budget.releasePlan(w)
		if w.failure == nil && w.newest != nil {
			if _, stuck := p.stuck.Load(stuckCall{w.key, w.newest.Revision}); stuck {
				w.failure = slowBuild(true, errors.New("its last call has not returned: Build must end when its context does"))
			}
		}
		if w.failure == nil && p.dry && w.prior.Blocked.Kind == reconcile.BuildIsSlow {
			w.failure = slowBuild(false, fmt.Errorf("it took longer than %s", batchPatience)) // its backlog is trying it
		}
		drafts[i] = draft{facts: w.facts, planner: p, destinations: destinations, notice: notice, now: now}
	}
	attempts := guarded(ctx, len(works), limit, func(ctx context.Context, i int) *attempt {
		if p.budget.built.Load() > maxBuilt {
			return &attempt{err: errNoBudget}
		}
		made, err := drafts[i].plan(ctx)
		if behind, ok := errors.AsType[behindError](err); ok {
			made, err = &plan{parentBehind: behind.key}, nil
		}
		if err == nil && ctx.Err() == nil {
			if p.budget.built.Load() > maxBuilt {
				return &attempt{err: errNoBudget} // slow calls run side by side, and all passed the first check
			}
			p.budget.built.Add(int64(made.bytes))
		}
		return &attempt{made, err}
	}, func(i int) func() {
		call := stuckCall{key: drafts[i].key}
		if newest := drafts[i].newest; newest != nil {
			call.revision = newest.Revision
		}
		p.stuck.Store(call, true)
		return func() { p.stuck.Delete(call) }
	})
	for i, w := range works {
		switch {
		case attempts[i] != nil:
		case w.failure == nil:
			w.failure, attempts[i] = slowBuild(limit == buildTimeout, fmt.Errorf("it took longer than %s", limit)), &attempt{err: errUnread}
		default:
			attempts[i] = &attempt{plan: &plan{hangs: true}}
		}
	}
	return attempts
}

type stuckCall struct {
	key      string
	revision reconcile.Revision
}

func slowBuild(tried bool, err error) error {
	return &blockedError{cause: reconcile.Cause{Kind: reconcile.BuildIsSlow}, tried: tried, err: err}
}

// answer implements world.
func (d *draft) answer(l *Lookup, key string) (*answer, error) {
	p, own := d.planner, d.planner.backlog == l.backlog
	q := question{since: d.asked.askAfter.Std(), class: p.class, paced: own || p.dry && !l.line.Down()}
	n := reconcile.Need{Kind: l.name, ID: key}
	p.mu.Lock()
	a := p.answers[n]
	if a == nil || a.asked.Before(q.since) || q.paced && p.dry && queue.Closed(a.done) && errors.Is(a.err, deliver.ErrNoRoom) {
		a = l.answer(p.life, key, q)
		p.answers[n] = a
	}
	p.mu.Unlock()
	switch {
	case queue.Closed(a.done):
		return a, nil
	case d.impatient && !own:
		return nil, l.blocks(deliver.ErrNoRoom)
	}
	return nil, pauseError{a.done}
}
