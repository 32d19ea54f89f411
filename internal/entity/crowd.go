package entity

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// A process holds the gathered children of gatheredAtOnce parents that have up to crowdBytes of them, and of one with more.
	gatheredAtOnce = 8
	crowdBytes     = 1 << 20
	// restFactor is how many times as long as it took to gather a parent's children their further changes are put off.
	// That bounds the part of a burst's time which goes into building the parent, however large it grows.
	restFactor = 4
	// restsFrom is how many children earn a parent that rest.
	restsFrom = 1000
)

// crowds paces the parents whose children are too many to read with those of others.
type crowds struct {
	// A family has a place in one of these from when it is read until its work is planned.
	small, large chan struct{}
	// rests has, by source key, when a change to a parent's children may have it built again.
	rests *lru.Cache[string, time.Time]
}

func newCrowds() crowds {
	return crowds{small: make(chan struct{}, gatheredAtOnce), large: make(chan struct{}, 1), rests: newCache[time.Time](cacheSize)}
}

// family is the children that one work has read since it read its state.
type family struct {
	// mu guards broods from a gathering, and from a call of Build that was given up on.
	mu     sync.Mutex
	broods []*brood
	// counted is what it holds of the budget.
	counted int

	// gathered closes when the last gathering has ended, and cancel ends it. Until then, place is its own.
	gathered <-chan struct{}
	cancel   context.CancelFunc
	place    chan struct{}
}

func (f *family) brood(kind *Kind) *brood {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.broods, func(b *brood) bool { return b.kind == kind }); i >= 0 {
		return f.broods[i]
	}
	return nil
}

func (f *family) add(b *brood) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.broods = append(f.broods, b)
}

// gathering reports whether the work's children are being read apart from its batch.
func (w *work) gathering() bool {
	return w.family != nil && w.family.gathered != nil && !queue.Closed(w.family.gathered)
}

// releaseChildren drops the children that the work has read.
func (b *budget) releaseChildren(w *work) {
	f := w.family
	if f == nil {
		return
	}
	w.family = nil
	b.children.Add(-int64(f.counted))
	if f.gathered != nil {
		f.cancel()
		<-f.gathered
		f.leave()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.broods = nil // the plan's builder still leads here
}

func (f *family) leave() {
	if f.place != nil {
		<-f.place
		f.place = nil
	}
}

// enter trades the family's place for one in places.
func (f *family) enter(ctx context.Context, places chan struct{}) error {
	f.leave()
	select {
	case places <- struct{}{}:
		f.place = places
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errCrowd = errors.New("the children need the place for a large family")

// gather reads a work's children while the rest of its batch goes on, and returns a channel that closes when it has.
func (p *planner) gather(want want) <-chan struct{} {
	f, key, prefix := want.work.family, want.work.key, want.prefix()
	if want.work.gathering() {
		return f.gathered
	}
	ctx, cancel := context.WithCancel(p.life)
	done := make(chan struct{})
	f.gathered, f.cancel = done, cancel
	go func() {
		defer close(done)
		defer cancel()
		found, took, err := p.scanInTurn(ctx, f, want.children, prefix)
		switch {
		case err != nil && !errors.Is(err, errTooMany):
			found = &brood{kind: want.children, err: err}
		case p.dry:
		case err != nil || len(found.members) >= restsFrom:
			rest, _ := p.crowds.rests.Peek(key) // it may have children of several types
			p.crowds.rests.Add(key, time.Now().Add(max(time.Until(rest), restFactor*took)))
		case f.place != p.crowds.large:
			p.crowds.rests.Remove(key)
		}
		f.add(found)
	}()
	return done
}

func (p *planner) scanInTurn(ctx context.Context, f *family, kind *Kind, prefix string) (found *brood, took time.Duration, err error) {
	if f.place == nil {
		err = f.enter(ctx, p.crowds.small)
	}
	for failures := 0; err == nil; {
		began := time.Now()
		found = newBrood(kind)
		err = p.env.State.Scan(ctx, prefix+"*", 0, func(page []store.Entry) error {
			if found.memory() > crowdBytes && f.place != p.crowds.large {
				return errCrowd
			}
			return found.addEntries(page)
		})
		switch {
		case err == nil, errors.Is(err, errTooMany):
			return found.finish(), time.Since(began), err
		case errors.Is(err, errCrowd):
			found, err = nil, f.enter(ctx, p.crowds.large)
		case !p.dry && retry.Sleep(ctx, retry.Quick.Delay(failures+1)):
			failures, err = failures+1, nil // as a batch waits for NATS
		}
	}
	return nil, 0, err
}

// putOff leaves a work that only its children ask for to a job, if it is resting.
func (b *batch) putOff(w *work) {
	if rest, _ := b.crowds.rests.Peek(w.key); time.Now().Before(rest) {
		w.item.AgainOn(b.queue, time.Until(rest), queue.Request{Key: w.key, Reason: regroup})
		b.hand(w, postponed)
	}
}
