package entity

import (
	"context"
	"fmt"

	json "github.com/goccy/go-json"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// stored is what one round trip finds for some works.
type stored struct {
	works   []*work
	states  []store.Entry
	markers []marker
	fresh   bool
}

// fetch reads states and markers side by side. It changes nothing in the works.
func (s *Syncer) fetch(ctx context.Context, works []*work, fresh bool) (*stored, error) {
	found := &stored{works: works, fresh: fresh || s.env.State.Consistent()}
	var group errgroup.Group
	group.Go(func() (err error) {
		found.markers, err = s.readMarkers(ctx, works, false)
		return err
	})
	keys := make([]string, len(works))
	for i, w := range works {
		keys[i] = stateKey(w.kind, w.id)
	}
	get := s.env.State.Get
	if found.fresh {
		get = s.env.State.GetFresh
	}
	var err error
	found.states, err = get(ctx, keys...)
	if markersErr := group.Wait(); err == nil {
		err = markersErr
	}
	return found, err
}

func markerKey(w *work) string { return w.kind.Name + "." + w.id }

func (s *Syncer) readMarkers(ctx context.Context, works []*work, fresh bool) ([]marker, error) {
	markers := make([]marker, len(works))
	if s.markers == nil {
		return markers, nil
	}
	keys, at := make([]string, 0, len(works)), make([]int, 0, len(works))
	for i, w := range works {
		if validID(w.id) {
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
func (s *Syncer) apply(ctx context.Context, found *stored, ticket string) (busy []*work, err error) {
	var read, doubted []*work
	var claims []queue.Claim
	for i, w := range found.works {
		if w.stage != toRead {
			continue
		}
		entry := found.states[i]
		current, err := decodeState(entry)
		if err != nil {
			return nil, err
		}
		w.seq, w.fresh, w.marker = entry.Seq, found.fresh, found.markers[i]
		claim := queue.Claim{Key: w.item.Key, Seq: entry.Seq}
		// Our own claim from an earlier round has sent nothing, so what came before it still stands.
		if current.Ticket != ticket {
			w.prior, w.written, claim.Ticket = current, entry.Time, current.Ticket
		}
		read, claims = append(read, w), append(claims, claim)
	}
	held, err := s.env.Tickets.Held(ctx, claims)
	if err != nil {
		return nil, err
	}
	for i, w := range read {
		if held[i] {
			busy = append(busy, w)
		} else if s.markers != nil && w.doubtsMarker() {
			doubted = append(doubted, w)
		}
	}
	markers, err := s.readMarkers(ctx, doubted, true)
	if err != nil {
		return nil, err
	}
	for i, w := range doubted {
		w.marker = markers[i]
	}
	for _, w := range read {
		w.stage = toPlan
	}
	return busy, nil
}

// doubtsMarker reports whether the marker may have come from a lagging replica, or from before the prior claim's commit.
func (w *work) doubtsMarker() bool {
	return w.prior.Sent != 0 && (w.unfinished() || w.marker == "" || w.prior.Live != (w.marker == markerLive))
}

func decodeState(entry store.Entry) (state, error) {
	if entry.Seq == 0 {
		return state{}, nil
	}
	var current state
	if err := json.Unmarshal(entry.Data, &current); err != nil {
		return current, fmt.Errorf("the stored state %s is unreadable: %w", entry.Key, err)
	}
	return current, nil
}

// abandon marks the claims that name ticket as unfinished.
func (s *Syncer) abandon(ctx context.Context, ticket string, sourceKeys []string) error {
	var keys []string
	for _, key := range sourceKeys {
		if kind, id := s.Route(key); kind != nil {
			keys = append(keys, stateKey(kind, id))
		}
	}
	entries, err := s.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	var writes []store.Write
	for _, entry := range entries {
		claim, err := decodeState(entry)
		if err != nil {
			return err
		}
		if claim.Ticket == ticket && !claim.Rewire {
			claim.Dirty, claim.Rewire = true, true
			writes = append(writes, store.Write{Key: entry.Key, Data: store.Encode(&claim), If: entry.Key, Seq: entry.Seq})
		}
	}
	// A write that loses has lost to a newer state, and an ask for the key follows anyway.
	_, err = s.env.State.Put(ctx, writes...)
	return err
}
