package entity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// reading is what one round trip finds for some works.
type reading struct {
	works   []*work
	states  []store.Entry
	markers []reconcile.Marker
	fresh   bool
	// vouched says that markers were not read, and are to be taken for what the states say.
	vouched bool
	// spared says that the markers of deletes were not read: a record whose state is live is removed whatever they say.
	spared bool
}

// fetch reads states and markers side by side. It changes nothing in the works.
func (s *Syncer) fetch(ctx context.Context, works []*work, fresh bool) (*reading, error) {
	found := &reading{works: works, fresh: fresh || s.env.State.Consistent(), spared: len(works) > blindLimit}
	var group errgroup.Group
	group.Go(func() (err error) {
		found.markers, err = s.readMarkers(ctx, works, false, found.spares)
		return err
	})
	keys := make([]string, len(works))
	for i, w := range works {
		keys[i] = StateKey(w.kind, w.id)
	}
	get := s.env.State.Get
	if found.fresh {
		get = s.env.State.GetFresh
	}
	var err error
	found.states, err = get(ctx, keys...)
	return found, cmp.Or(err, group.Wait())
}

func (r *reading) spares(w *work) bool { return r.spared && w.asked.onlyDeleted }

func markerKey(w *work) string { return w.kind.Name + "." + w.id }

func (s *Syncer) noMarker() reconcile.Marker {
	if s.markers == nil {
		return reconcile.NoMarkers
	}
	return reconcile.Unmarked
}

func (s *Syncer) readMarkers(ctx context.Context, works []*work, fresh bool, skip func(*work) bool) ([]reconcile.Marker, error) {
	markers := slices.Repeat([]reconcile.Marker{s.noMarker()}, len(works))
	if s.markers == nil {
		return markers, nil
	}
	keys, at := make([]string, 0, len(works)), make([]int, 0, len(works))
	for i, w := range works {
		if validID(w.id) && !skip(w) {
			keys, at = append(keys, markerKey(w)), append(at, i)
		}
	}
	get := s.markers.Get
	if fresh {
		get = s.markers.GetFresh
	}
	entries, err := get(ctx, keys...)
	for i, entry := range entries {
		markers[at[i]] = markerOf(entry)
	}
	return markers, err
}

// apply puts what was fetched into the works that are still toRead, and returns those that another batch holds.
func (s *Syncer) apply(ctx context.Context, found *reading, ticket string) (held []*work, err error) {
	var read []*work
	var claims []queue.Claim
	now := reconcile.At(time.Now())
	for i, w := range found.works {
		if w.phase != toRead {
			continue
		}
		entry := found.states[i]
		current, readable := DecodeState(entry)
		w.seq, w.fresh, w.marker = entry.Seq, found.fresh, found.markers[i]
		claim := queue.Claim{Key: w.key, Seq: entry.Seq}
		// Our own claim from an earlier round has sent nothing, so what came before it still stands.
		if current.Ticket != ticket {
			w.stored, w.written, w.lost, claim.Ticket = current, entry.Time, !readable, current.Ticket
		}
		w.setPrior(now)
		if found.vouched && s.markers != nil {
			w.marker = vouchedMarker(&w.prior)
		}
		read, claims = append(read, w), append(claims, claim)
	}
	isHeld, err := s.env.Tickets.Held(ctx, claims)
	if err != nil {
		return nil, err
	}
	var doubted []*work
	for i, w := range read {
		switch spared := s.markers != nil && found.spares(w); {
		case isHeld[i]:
			held = append(held, w)
		case spared && w.prior.Live && !w.prior.Dirty:
			w.marker = reconcile.MarkedLive
		case spared, !found.vouched && w.doubtsMarker():
			doubted = append(doubted, w)
		}
	}
	markers, err := s.readMarkers(ctx, doubted, true, func(*work) bool { return false })
	if err = cmp.Or(err, s.findBusy(ctx, read)); err != nil {
		return nil, err
	}
	for i, w := range doubted {
		w.marker = markers[i]
	}
	for _, w := range read {
		w.phase = toPlan
	}
	return held, nil
}

// setPrior adds to the stored state what the requests know.
func (w *work) setPrior(now reconcile.Time) {
	w.prior, w.abandoned = w.stored, w.stored.Interrupted
	for _, late := range w.asked.answers {
		w.prior.Sinks = slices.Clone(w.prior.Sinks)
		for i, h := range w.prior.Sinks {
			if h.Sink == late.Holding.Sink && h.Status == reconcile.Sending && h.Ticket == late.Ticket {
				w.prior.Sinks[i] = late.Holding
			}
		}
	}
	// A blind claim can outlive a ticket that was never stored, and then only a redelivery shows it.
	if w.stored.Interrupted || w.asked.recovered || w.stored.Blind && w.asked.redelivered {
		w.prior.Distrust(now)
	}
}

// doubtsMarker reports whether the marker may have come from a lagging replica, or from before the prior claim's commit.
func (w *work) doubtsMarker() bool {
	return w.marker != reconcile.NoMarkers && w.prior.Sent != 0 && (w.prior.Dirty || w.marker != markerFor(&w.prior))
}

// findBusy finds the sinks that have yet to answer an earlier batch.
func (s *Syncer) findBusy(ctx context.Context, works []*work) error {
	var claims []queue.Claim
	var mark []func()
	for _, w := range works {
		w.busy = nil
		for _, h := range w.prior.Sinks {
			if h.Status == reconcile.Sending {
				claims = append(claims, queue.Claim{Key: w.key, Ticket: h.Ticket, Seq: w.seq})
				mark = append(mark, func() { w.busy = append(w.busy, h.Sink) })
			}
		}
	}
	held, err := s.env.Tickets.Held(ctx, claims)
	for i := range held {
		if held[i] {
			mark[i]()
		}
	}
	return err
}

// abandon marks the claims that name ticket as interrupted.
func (s *Syncer) abandon(ctx context.Context, ticket string, sourceKeys []string) error {
	var keys []string
	for _, key := range sourceKeys {
		if kind, id := s.Route(key); kind != nil {
			keys = append(keys, StateKey(kind, id))
		}
	}
	entries, err := s.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	var writes []store.Write
	for _, entry := range entries {
		if claim, _ := DecodeState(entry); claim.Ticket == ticket && !claim.Interrupted {
			claim.Dirty, claim.Interrupted = true, true
			writes = append(writes, store.Write{Key: entry.Key, Data: store.Encode(&claim), If: entry.Key, Seq: entry.Seq})
		}
	}
	// A write that loses has lost to a newer state, and a request for the key follows anyway.
	_, err = s.env.State.Put(ctx, writes...)
	return err
}
