package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
)

// ErrDead and ErrWaiting are those of package ratchet.
var (
	ErrDead    = errors.New("the record is a dead letter")
	ErrWaiting = errors.New("the record waits")
)

const (
	// A caller asks again after a tenth of the time that it has waited, within these bounds.
	minAwaitPause, maxAwaitPause = 2 * time.Millisecond, 250 * time.Millisecond
	// suspicion is how long a revision may go unseen before the source is asked whether it is there at all.
	suspicion = time.Second
)

// Readers is for a sink whose readers do not see a write as soon as it is confirmed.
type Readers struct {
	// Target names the store that they read. Unlike that of SetTarget, it works while the engine does not run.
	Target func(context.Context) (string, error)
	// Refresh has them see all that was confirmed before the call.
	Refresh func(context.Context) error
}

// SetReaders has Await wait for them.
func (k *Sink) SetReaders(r Readers) { k.readers = &r }

// Await is ratchet.Engine.Await.
func (s *Syncer) Await(ctx context.Context, key string, revision uint64, sinks []*Sink) error {
	kind, id := s.Route(key)
	switch {
	case kind == nil || !validID(id):
		return errors.New("no entity has that key")
	case revision == 0:
		return errors.New("the revision is 0: pass the one that the write returned")
	case slices.ContainsFunc(sinks, func(k *Sink) bool { return k.syncer != s }):
		return errors.New("a sink is another engine's")
	case len(sinks) == 0:
		sinks = slices.DeleteFunc(slices.Clone(s.sinks), func(k *Sink) bool { return k != k.original })
	}
	if err := s.engine.Mistakes(); err != nil {
		return err
	}
	w := &waiter{kind: kind, id: id, revision: revision, asked: time.Now()}
	why := errUnseen
	for {
		err := s.ask(ctx, w, sinks)
		if err == nil || retry.IsPermanent(err) {
			return err
		}
		if ctx.Err() == nil {
			why = err
		}
		if !retry.Sleep(ctx, min(max(time.Since(w.asked)/10, minAwaitPause), maxAwaitPause)) {
			return fmt.Errorf("%w: %v", ctx.Err(), why) //nolint:errorlint // only the context has ended it
		}
	}
}

// ask returns nil if the revision can be read in every sink, a permanent error if it will not be, or else why not yet.
func (s *Syncer) ask(ctx context.Context, w *waiter, sinks []*Sink) error {
	w.sinks = w.sinks[:0]
	var unlocated error
	for _, k := range sinks {
		holdings := k.Name()
		if k.readers != nil {
			target, err := k.readers.Target(ctx)
			if err != nil {
				unlocated = &sinkError{k.Name(), err} // the record may be dead or waiting all the same
			}
			holdings = k.Destination(target)
		}
		w.sinks = append(w.sinks, holdings)
	}
	if err := s.waiters.Do(ctx, w); retry.IsPermanent(err) || unlocated == nil && err != nil {
		return err
	} else if unlocated != nil {
		return unlocated
	}
	for _, k := range sinks {
		if k.readers == nil {
			continue
		}
		if err := k.readers.Refresh(ctx); err != nil {
			return &sinkError{k.Name(), err}
		}
	}
	return nil
}
