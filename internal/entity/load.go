package entity

import (
	"cmp"
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// stepBytes is about how much is asked of the source at once.
	stepBytes = 4 << 20
	// A value is taken to be of its last size, but at least usualSize. One never seen is taken to be of unknownSize.
	usualSize   = 16 << 10
	unknownSize = 128 << 10
)

// load finds the newest revision of each work. A first delivery that plainly follows the stored
// state is that revision. In any doubt the source says, after the state was read: so what a
// compare-and-set on that state claims is never older than what was claimed before.
func (p *planner) load(ctx context.Context, works []*work) error {
	var known, doubted []*work
	for _, w := range works {
		if w.newest == nil && w.asked.delivered && !w.confirmed {
			w.newest = fromDelivery(slices.MaxFunc(w.item.Deliveries, func(a, b queue.Delivery) int {
				return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq))
			}))
		}
		follows := w.newest != nil && w.newest.Follows(w.prior.Seen)
		switch {
		case w.confirmed && follows:
		case follows && len(w.item.Requests) == 0 && !w.asked.redelivered && (w.seq != 0 || !p.mayBeCollected(w.newest.Revision)):
		case !validID(w.id):
			if !follows {
				w.newest = nil
			}
		case w.newest == nil && w.wantsKnownRevision():
			known = append(known, w)
		default:
			doubted = append(doubted, w)
		}
	}
	err := p.inSteps(known, func(step []*work) error {
		entries, err := p.source.Get(ctx, sourceKeys(step)...)
		for i, entry := range entries {
			if w := step[i]; entry.Seq != 0 && revisionOf(entry) == w.prior.Seen {
				w.newest, w.confirmed = p.hold(w, entry), true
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
			w.confirmed, w.older = true, nil
			if entries[i].Seq != 0 {
				w.newest = p.hold(w, entries[i])
			} else if w.newest != nil && (!w.newest.deleted || !w.newest.Follows(w.prior.Seen)) {
				w.newest = nil // only a tombstone outlives its key
			}
		}
		return nil
	})
}

// wantsKnownRevision reports whether the revision that the state has seen will do, from any replica that has it as its
// newest. If there is a newer one, the consumer brings it.
func (w *work) wantsKnownRevision() bool {
	return !w.asked.delivered && !slices.ContainsFunc(w.item.Requests, func(r queue.Request) bool {
		return !slices.Contains([]queue.Reason{woken, due, answered, Mend, Relink}, r.Reason)
	})
}

func sourceKeys(works []*work) []string {
	keys := make([]string, len(works))
	for i, w := range works {
		keys[i] = w.key
	}
	return keys
}

// inSteps loads while there is memory for it, and pauses the remaining works for a moment.
func (p *planner) inSteps(works []*work, load func([]*work) error) error {
	for len(works) > 0 && p.budget.loaded.Load() < maxLoaded {
		count := 0
		for bytes := 0; count < len(works) && bytes < stepBytes; count++ {
			if prior := &works[count].prior; prior.Tracked {
				bytes += max(prior.KiB<<10, usualSize)
			} else {
				bytes += unknownSize
			}
		}
		if err := load(works[:count]); err != nil {
			return err
		}
		works = works[count:]
	}
	if len(works) > 0 {
		later := moment()
		for _, w := range works {
			p.budget.release(w) // or works that each hold a part could wait for one another
			w.phase, w.pausedOn = paused, later
		}
	}
	return nil
}

func (p *planner) hold(w *work, entry store.Entry) *revision {
	p.budget.holdLoaded(w, len(entry.Data))
	return fromEntry(entry)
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
			found[w] = append(found[w], fromDelivery(d)) // with history 1 the source no longer has them
		}
		if validID(w.id) {
			walking, queries = append(walking, w), append(queries, store.Query{Next: w.key, Seq: 1})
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
			if entry := entries[i]; entry.Seq != 0 && entry.Seq < w.newest.Number {
				if entry.Time.UnixNano() >= w.prior.Built().Written {
					found[w] = append(found[w], p.hold(w, entry))
				}
				walking, queries = append(walking, w), append(queries, store.Query{Next: w.key, Seq: entry.Seq + 1})
			}
		}
	}
	for _, w := range works {
		good := w.prior.Built()
		w.older = slices.DeleteFunc(append([]*revision{}, found[w]...), func(r *revision) bool {
			return r.Revision == w.newest.Revision || !w.newest.Follows(r.Revision) || r.Revision != good && good.Follows(r.Revision)
		})
		slices.SortFunc(w.older, func(a, b *revision) int { return cmp.Compare(b.Number, a.Number) })
	}
	return nil
}
