package deliver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/dependency"
)

// owner collects the results of its parcels.
type owner struct {
	mu      sync.Mutex
	results map[string]error
	order   []string
	waiting sync.WaitGroup
}

func (*owner) Check() error { return nil }

func (o *owner) Done(p *Parcel, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.results[p.ID], o.order = err, append(o.order, p.ID)
	o.waiting.Done()
}

func (o *owner) submit(ctx context.Context, l *Line, class Class, prefix string, n int) {
	parcels := make([]*Parcel, n)
	for i := range parcels {
		parcels[i] = &Parcel{Ctx: ctx, Owner: o, Class: class, ID: fmt.Sprint(prefix, i), Messages: []Message{{Data: []byte("x")}}}
	}
	o.waiting.Add(n)
	l.Submit(parcels...)
}

// count waits for every result, and counts those that are err.
func (o *owner) count(err error) (n int) {
	o.waiting.Wait()
	for _, result := range o.results {
		if errors.Is(result, err) {
			n++
		}
	}
	return n
}

func start(transport Transport) (*Line, *owner) {
	health := dependency.New("sink", dependency.Sink, slog.New(slog.DiscardHandler))
	return NewLine(health, 5*time.Second, transport), &owner{results: map[string]error{}}
}

// serial is a sink that takes one message at a time.
func serial(each time.Duration) Transport {
	turn := make(chan struct{}, 1)
	return Func(func(context.Context, *Parcel) error {
		turn <- struct{}{}
		time.Sleep(each)
		<-turn
		return nil
	})
}

// inBubble runs a test on a clock that moves only when all of its goroutines wait.
func inBubble(t *testing.T, test func(t *testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		test(t)
		time.Sleep(time.Minute)
	})
}

func TestASinkThatKeepsUpIsRefusedNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l, o := start(Func(func(context.Context, *Parcel) error { time.Sleep(20 * time.Millisecond); return nil }))
		o.submit(t.Context(), l, Fresh, "r", 4000)
		if sent := o.count(nil); sent != 4000 || l.Room(Fresh) < 4000 {
			t.Errorf("%d were sent, and it has room for %d", sent, l.Room(Fresh))
		}
	})
}

func TestASlowSinkIsLeftWhatItCanTakeSoon(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l, o := start(serial(10 * time.Millisecond))
		began := time.Now()
		o.submit(t.Context(), l, Fresh, "r", 4000)
		sent, refused := o.count(nil), o.count(ErrNoRoom)
		if sent < 100 || sent+refused != 4000 || time.Since(began) > 3*time.Second {
			t.Errorf("%d were sent and %d refused, in %s", sent, refused, time.Since(began))
		}
		if room := l.Room(Fresh); room < 10 || room > 300 {
			t.Errorf("it has room for %d, at 100 a second", room)
		}
	})
}

func TestUrgentParcelsOvertakeAndTheBackgroundStillMoves(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l, o := start(serial(5 * time.Millisecond))
		o.submit(t.Context(), l, Fresh, "fresh", 150)
		o.submit(t.Context(), l, Background, "background", 1)
		o.submit(t.Context(), l, Urgent, "urgent", 1)
		o.waiting.Wait()
		for i, id := range o.order {
			if (id == "urgent0" || id == "background0") && (i > 40 || o.results[id] != nil) {
				t.Errorf("%s was number %d, with %v", id, i, o.results[id])
			}
		}
	})
}

func TestOnlyNoAnswerAtAllIsAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		send          func(context.Context, *Parcel) error
		down, failing bool
	}{
		"no responders": {func(context.Context, *Parcel) error { return nats.ErrNoResponders }, true, false},
		"silence":       {func(ctx context.Context, _ *Parcel) error { <-ctx.Done(); return ctx.Err() }, true, false},
		"errors":        {func(context.Context, *Parcel) error { return errors.New("no") }, false, true},
		"silence for one": {func(ctx context.Context, p *Parcel) error {
			if p.ID == "r0" {
				<-ctx.Done()
			}
			time.Sleep(time.Millisecond)
			return ctx.Err()
		}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				l, o := start(Func(c.send))
				o.submit(t.Context(), l, Fresh, "r", 100)
				o.waiting.Wait()
				if report := l.Report(); report.Down != c.down || report.Failing != c.failing {
					t.Errorf("got %+v", report)
				}
				if first, second := l.Room(Fresh), l.Room(Fresh); c.down && (first != 1 || second != 0) {
					t.Errorf("in an outage it has room for %d and then %d", first, second)
				}
			})
		})
	}
}

func TestBatchesGrowWhileTheyAreQuickAndShrinkWhenTheyFail(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var mu sync.Mutex
		largest, limit := 0, maxBatch
		tooLarge := errors.New("413")
		l, o := start(BatchFunc(func(_ context.Context, parcels []*Parcel) []error {
			time.Sleep(10 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			largest = max(largest, len(parcels))
			results := make([]error, len(parcels))
			for i := range results {
				if len(parcels) > limit {
					results[i] = tooLarge
				}
			}
			return results
		}))
		began := time.Now()
		o.submit(t.Context(), l, Fresh, "lone", 1)
		if o.waiting.Wait(); time.Since(began) != 10*time.Millisecond {
			t.Errorf("a lone change took %s", time.Since(began))
		}
		o.submit(t.Context(), l, Fresh, "r", 10_000)
		if sent := o.count(nil); sent != 10_001 || largest != maxBatch {
			t.Errorf("%d were sent, at most %d at once", sent, largest)
		}
		limit = 50
		o.submit(t.Context(), l, Fresh, "again", 5000)
		if sent := o.count(nil) - 10_001; sent == 0 {
			t.Error("no batch became small enough")
		}
	})
}

func TestAWrongNumberOfResultsConfirmsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l, o := start(BatchFunc(func(context.Context, []*Parcel) []error { return []error{nil} }))
		o.submit(t.Context(), l, Fresh, "r", 3)
		if sent := o.count(nil); sent != 0 {
			t.Errorf("%d count as sent", sent)
		}
	})
}
