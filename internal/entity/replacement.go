package entity

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// updateLimit is about how long one Update reads states.
const updateLimit = 5 * time.Second

var errUpdateLimit = errors.New("the rest is for the next update")

// Replacement follows what a sink's new target lacks of its old one. It reads every state once, and then those that change.
// Every instance must write to the new target.
type Replacement struct {
	syncer      *Syncer
	old, target string

	generation, cursor uint64
	seed               maphash.Seed
	// lags has the records that are not level, by the hashes of their keys.
	lags map[uint64]reconcile.Lag
	// asked is when an unsent record was last queued.
	asked time.Time
}

// Shortfall is what a new target lacks.
type Shortfall struct {
	// Read says that the counts cover every record.
	Read bool
	// Behind counts the records that are on their way, and Lacking those that are not.
	Behind, Lacking uint64
}

// Replacement compares two of the sink's targets.
func (k *Sink) Replacement(old, target string) *Replacement {
	return &Replacement{syncer: k.syncer, old: k.Destination(old), target: k.Destination(target), seed: maphash.MakeSeed()}
}

// Update reads on, and queues the records that nothing else would send.
func (r *Replacement) Update(ctx context.Context) (Shortfall, error) {
	s, began := r.syncer, time.Now()
	if generation := s.env.State.Generation(); r.lags == nil || generation != r.generation {
		r.generation, r.cursor, r.lags = generation, 0, map[uint64]reconcile.Lag{}
	}
	err := s.env.State.Scan(ctx, RecordPrefix+">", r.cursor+1, func(page []store.Entry) error {
		if err := r.note(ctx, page); err != nil {
			return err
		}
		r.cursor = page[len(page)-1].Seq
		if time.Since(began) > updateLimit {
			return errUpdateLimit
		}
		return nil
	})
	if errors.Is(err, errUpdateLimit) {
		return Shortfall{}, nil
	} else if err != nil {
		r.lags = nil
		return Shortfall{}, err
	}
	shortfall := Shortfall{Read: true}
	// A record that is queued and cannot be built leaves its state as it was.
	queued := time.Since(r.asked) < s.config.Lease/2
	for _, lag := range r.lags {
		if lag == reconcile.Behind || lag == reconcile.Unsent && queued {
			shortfall.Behind++
		} else {
			shortfall.Lacking++
		}
	}
	return shortfall, nil
}

func (r *Replacement) note(ctx context.Context, page []store.Entry) error {
	var requests []queue.Request
	for _, entry := range page {
		key := r.syncer.SourceKey(entry)
		if key == "" {
			continue
		}
		state, _ := DecodeState(entry)
		hash, lag := maphash.String(r.seed, key), state.Lag(r.old, r.target)
		if lag == reconcile.Unsent && r.lags[hash] != lag {
			request := queue.Request{Key: key}
			if state.Live {
				request.Reason = Mend // a removal is the audit's to judge
			}
			requests = append(requests, request)
		}
		if lag == reconcile.Level {
			delete(r.lags, hash)
		} else {
			r.lags[hash] = lag
		}
	}
	if len(requests) == 0 {
		return nil
	}
	r.asked = time.Now()
	return r.syncer.queue.Enqueue(ctx, 0, requests...)
}
