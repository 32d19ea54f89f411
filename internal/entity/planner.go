package entity

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
)

// planner works out what should happen to records, and writes nothing.
type planner struct {
	*Syncer
	loaded *atomic.Int64
	// answers last for the batch, so that a work which waited for one is sure to get it.
	answers map[need]*answer
	// parents last for one round.
	parents map[need]*parent
	// uncached is for a planner that makes no claim, which would show a cached share to be old.
	uncached bool
}

func (s *Syncer) newPlanner(loaded *atomic.Int64) *planner {
	s.payload.Store(s.env.JS.Conn().MaxPayload())
	return &planner{Syncer: s, loaded: loaded, answers: map[need]*answer{}}
}

var errNoHistory = errors.New("the key's history has not been read yet")

// planAll takes each work that is toPlan to planned or blocked, reading whatever it turns out to need.
func (p *planner) planAll(ctx context.Context, works []*work) error {
	p.parents = map[need]*parent{}
	if err := p.load(ctx, inStage(works, toPlan)); err != nil {
		return err
	}
	for works = inStage(works, toPlan); len(works) > 0; works = inStage(works, toPlan) {
		var malformed []*work
		for _, w := range works {
			err := p.decide(ctx, w)
			if wait, ok := errors.AsType[blockedError](err); ok {
				w.stage, w.blockedOn = blocked, wait.on
			} else if errors.Is(err, errNoHistory) {
				malformed = append(malformed, w)
			} else if !errors.Is(err, errUnread) {
				w.stage = planned
			}
		}
		if err := errors.Join(p.readParents(ctx), p.loadHistory(ctx, malformed)); err != nil {
			return err
		}
	}
	return nil
}

func inStage(works []*work, stage stage) []*work {
	return slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return w.stage != stage })
}

func (p *planner) newBuilder(ctx context.Context, w *work) *Builder {
	created := w.marker != markerLive
	if p.markers == nil {
		created = !w.prior.Live || w.prior.Creating && w.unfinished()
	}
	return &Builder{ctx: ctx, planner: p, id: w.id, created: created, incarnation: w.prior.Removals}
}

func (p *planner) build(ctx context.Context, w *work, r *revision) (*Builder, error) {
	b := p.newBuilder(ctx, w)
	record, err := r.decode(w.kind)
	if err != nil {
		return b, err
	}
	err = b.run(func() error { return record.Build(ctx, b) })
	if !validID(w.id) && (err == nil || b.stop != nil) {
		err = errBadID
	}
	return b, err
}
