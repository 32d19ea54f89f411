package dependency

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errRefused = errors.New("refused")

func newTestDependency() *Dependency {
	return New("index", 5*time.Second, slog.New(slog.DiscardHandler))
}

// serial answers one call at a time, each after pace.
type serial struct {
	turn       chan struct{}
	pace       atomic.Int64
	open, peak atomic.Int64
}

func (s *serial) answer(context.Context) (bool, error) {
	s.peak.Store(max(s.peak.Load(), s.open.Add(1)))
	s.turn <- struct{}{}
	time.Sleep(time.Duration(s.pace.Load()))
	s.open.Add(-1)
	<-s.turn
	return true, nil
}

func (s *serial) load(t *testing.T, n *Dependency, calls int, pace time.Duration) {
	t.Helper()
	s.pace.Store(int64(pace))
	s.peak.Store(0)
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() {
			if err := n.Do(t.Context(), strconv.Itoa(i), s.answer); err != nil {
				t.Errorf("call %d: %v", i, err)
			}
		})
	}
	all.Wait()
}

func TestWindowFollowsThePaceWithoutTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, s := newTestDependency(), &serial{turn: make(chan struct{}, 1)}
		if s.load(t, n, 3000, 10*time.Microsecond); n.Report().Window < maxWindow/2 {
			t.Errorf("a fast neighbour has a window of %d", n.Report().Window)
		}
		// A full window now takes far longer than the timeout.
		s.load(t, n, 3000, 25*time.Millisecond)
		if s.load(t, n, 500, 25*time.Millisecond); s.peak.Load() > 20 {
			t.Errorf("a neighbour that answers 40 a second had %d waiting", s.peak.Load())
		}
	})
}

func TestSilenceTimesOutWhileOthersAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestDependency()
		silent := make(chan error, 1)
		go func() {
			silent <- n.Do(t.Context(), "silent", func(ctx context.Context) (bool, error) {
				<-ctx.Done()
				return false, ctx.Err()
			})
		}()
		synctest.Wait()
		(&serial{turn: make(chan struct{}, 1)}).load(t, n, 100, 60*time.Millisecond)
		if len(silent) == 0 || !errors.Is(<-silent, ErrTimeout) || n.Down() {
			t.Error("the silent call did not time out by itself")
		}
	})
}

func TestOnlyDifferentRecordsMarkADependencyDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestDependency()
		for range 100 {
			n.Failed("one", errRefused)
			n.Failed("", errRefused)
		}
		if n.Down() {
			t.Fatal("one record marked it down")
		}
		for i := range downAfter {
			n.Failed(strconv.Itoa(i), errRefused)
		}
		if !n.Down() {
			t.Fatal("it is not down")
		}
		if time.Sleep(presumeUp + time.Second); n.Down() {
			t.Error("it stays down with nothing to confirm that")
		}
	})
}
