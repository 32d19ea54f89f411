// Package lease keeps an instance's heartbeat, and judges those of the others.
package lease

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ratchet/ratchet/internal/store"
)

const keyPrefix = "instance."

// Lease is one instance's right to hold claims.
type Lease struct {
	// Instance is new each time a program starts.
	Instance string
	// Length is how long a heartbeat counts.
	Length time.Duration

	state   *store.Stream
	current atomic.Pointer[Term]
}

// Term is an unbroken run of heartbeats. Work begun in a term that has lapsed may have been taken over.
type Term struct {
	began time.Time
	// until counts from began, so that it follows the monotonic clock.
	until atomic.Int64

	state      *store.Stream
	generation uint64
}

// Holds reports whether the term has not lapsed.
func (t *Term) Holds() bool {
	return t != nil && int64(time.Since(t.began)) < t.until.Load() && !t.StateLost()
}

// StateLost reports whether the state stream was lost since the term began.
// A sequence from before may then be that of any other message.
func (t *Term) StateLost() bool { return t != nil && t.state.Generation() != t.generation }

// Age returns how long ago the term began.
func (t *Term) Age() time.Duration { return time.Since(t.began) }

// New returns a lease that is not yet held.
func New(state *store.Stream, length time.Duration) *Lease {
	return &Lease{Instance: rand.Text()[:10], Length: length, state: state}
}

// Term returns the current term, which may be nil or have lapsed.
func (l *Lease) Term() *Term { return l.current.Load() }

// Interval returns how often to Renew.
func (l *Lease) Interval() time.Duration { return l.Length / 5 }

// Renew writes a heartbeat that carries report.
func (l *Lease) Renew(ctx context.Context, report []byte) error {
	asked := time.Now()
	if _, err := l.state.Put(ctx, store.Write{Key: keyPrefix + l.Instance, Data: report}); err != nil {
		return err
	}
	term := l.Term()
	if !term.Holds() {
		term = &Term{began: asked, state: l.state, generation: l.state.Generation()}
	}
	// The owner stops trusting its lease before the others do.
	term.until.Store(int64(asked.Sub(term.began) + l.Length - l.Interval()))
	l.current.Store(term)
	return nil
}

// Release removes the heartbeat, so that anything left behind is taken over at once.
func (l *Lease) Release(ctx context.Context) error {
	l.current.Store(nil)
	beats, err := l.state.GetFresh(ctx, keyPrefix+l.Instance)
	if err != nil || beats[0].Seq == 0 {
		return err
	}
	_, err = l.state.Delete(ctx, beats[0].Seq)
	return err
}

// Heartbeat is an instance's latest sign of life.
type Heartbeat struct {
	store.Entry
	Instance string
	// Alive is judged by the heartbeat's age on the server's clock.
	Alive bool
}

// Heartbeats returns every instance's heartbeat.
func (l *Lease) Heartbeats(ctx context.Context) ([]Heartbeat, error) {
	listing, err := l.state.List(ctx, keyPrefix+"*")
	if err != nil {
		return nil, err
	}
	entries, err := l.state.GetFresh(ctx, listing.Keys...)
	if err != nil {
		return nil, err
	}
	var beats []Heartbeat
	for _, entry := range entries {
		if entry.Seq != 0 {
			beats = append(beats, Heartbeat{entry, strings.TrimPrefix(entry.Key, keyPrefix), listing.Now.Sub(entry.Time) < l.Length})
		}
	}
	return beats, nil
}
