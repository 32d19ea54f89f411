package entity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// loadStep is how many values are asked for at once. Each may be as large as max_payload.
	loadStep = 32
	// maxLoaded stops further loads until earlier ones are committed.
	maxLoaded = 12 << 20
)

// load finds the newest revision of each work. A first delivery that plainly follows the stored
// state is that revision. In any doubt the source says, after the state was read: so what a
// compare-and-set on that state claims is never older than what was claimed before.
func (p *planner) load(ctx context.Context, works []*work) error {
	var wakes, doubted []*work
	for _, w := range works {
		if w.newest == nil && len(w.item.Deliveries) > 0 {
			w.newest = delivered(slices.MaxFunc(w.item.Deliveries, func(a, b queue.Delivery) int {
				return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq))
			}))
		}
		follows := w.newest != nil && w.newest.follows(w.prior.Seen)
		switch {
		case follows && (w.sourced || len(w.item.Requests) == 0 && !w.redelivered()):
		case !validID(w.id):
			if !follows {
				w.newest = nil
			}
		case w.newest == nil && w.only(func(ask queue.Request) bool { return ask.Reason == whyWake }):
			wakes = append(wakes, w)
		default:
			doubted = append(doubted, w)
		}
	}
	// A wake needs only the revision that we already know of, and any replica that has it will do.
	err := p.inSteps(wakes, func(step []*work) error {
		entries, err := p.source.Get(ctx, sourceKeys(step)...)
		for i, entry := range entries {
			if w := step[i]; entry.Seq != 0 && versionOf(entry) == w.prior.Seen {
				w.newest, w.sourced = p.hold(w, entry), true
			} else {
				doubted = append(doubted, w)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.inSteps(doubted, func(step []*work) error {
		entries, err := p.source.GetFresh(ctx, sourceKeys(step)...)
		if err != nil {
			return err
		}
		for i, w := range step {
			if w.sourced, w.older = true, nil; entries[i].Seq != 0 {
				w.newest = p.hold(w, entries[i])
			} else if w.newest != nil && !w.newest.follows(w.prior.Seen) {
				w.newest = nil
			}
		}
		return nil
	})
}

func sourceKeys(works []*work) []string {
	keys := make([]string, len(works))
	for i, w := range works {
		keys[i] = w.item.Key
	}
	return keys
}

// inSteps loads while there is memory for it, and blocks the remaining works for a moment.
func (p *planner) inSteps(works []*work, load func([]*work) error) error {
	for ; len(works) > 0 && p.loaded.Load() < maxLoaded; works = works[min(loadStep, len(works)):] {
		if err := load(works[:min(loadStep, len(works))]); err != nil {
			return err
		}
	}
	if len(works) > 0 {
		moment := make(chan struct{})
		time.AfterFunc(20*time.Millisecond, func() { close(moment) })
		for _, w := range works {
			p.release(w) // or works that each hold a part could wait for one another
			w.stage, w.blockedOn = blocked, moment
		}
	}
	return nil
}

func (p *planner) hold(w *work, entry store.Entry) *revision {
	w.loaded += len(entry.Data)
	p.loaded.Add(int64(len(entry.Data)))
	return revisionOf(entry)
}

func (p *planner) release(w *work) {
	if w.loaded > 0 {
		p.loaded.Add(-int64(w.loaded))
		w.loaded, w.newest, w.older, w.sourced = 0, nil, nil, false
	}
}

// loadHistory finds, for works whose newest revision is malformed, the earlier ones that may be good.
func (p *planner) loadHistory(ctx context.Context, works []*work) error {
	// One key's history can be 64 times max_payload.
	for step := range slices.Chunk(works, 4) {
		if err := p.inSteps(step, func(step []*work) error { return p.walk(ctx, step) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) walk(ctx context.Context, works []*work) error {
	found := map[*work][]*revision{}
	var walking []*work
	var queries []store.Query
	for _, w := range works {
		for _, d := range w.item.Deliveries {
			found[w] = append(found[w], delivered(d)) // with history 1 the source no longer has them
		}
		if validID(w.id) {
			walking, queries = append(walking, w), append(queries, store.Query{Next: w.item.Key, Seq: 1})
		}
	}
	for len(walking) > 0 {
		entries, err := p.source.Fetch(ctx, queries...)
		if err != nil {
			return err
		}
		walked := walking
		walking, queries = nil, nil
		for i, w := range walked {
			if entry := entries[i]; entry.Seq != 0 && entry.Seq < w.newest.Revision {
				if versionOf(entry).Time >= w.prior.good().Time {
					found[w] = append(found[w], p.hold(w, entry))
				}
				walking, queries = append(walking, w), append(queries, store.Query{Next: w.item.Key, Seq: entry.Seq + 1})
			}
		}
	}
	for _, w := range works {
		good := w.prior.good()
		w.older = slices.DeleteFunc(append([]*revision{}, found[w]...), func(r *revision) bool {
			return r.version == w.newest.version || !w.newest.follows(r.version) || r.version != good && good.follows(r.version)
		})
		slices.SortFunc(w.older, func(a, b *revision) int { return cmp.Compare(b.Revision, a.Revision) })
	}
	return nil
}
