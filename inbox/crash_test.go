package inbox_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ratchettest"
)

var stepNames = []string{"one", "two", "three"}

// watched is a three-step handler that fails the test if a finished step runs again, if a step that has run
// is not told so, or if a result is not the one stored.
type watched struct {
	t  *testing.T
	mu sync.Mutex
	// Both are by event and step.
	runs     map[string]int
	finished map[string]string
}

func watch(t *testing.T) *watched {
	return &watched{t: t, runs: map[string]int{}, finished: map[string]string{}}
}

// handler calls at with each point that it reaches, such as "in two".
func (w *watched) handler(at func(point string, o order)) handler {
	return func(_ context.Context, run *inbox.Run, o order) error {
		for _, name := range stepNames {
			key := o.ID + " " + name
			at("before "+name, o)
			result, err := inbox.Step(run, name, func() (string, error) {
				defer at("in "+name, o)
				return w.enter(key, run.MayHaveRun()), nil
			})
			if err != nil {
				return err
			}
			w.leave(key, result)
			at("after "+name, o)
		}
		return nil
	}
}

func (w *watched) enter(key string, told bool) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished[key] != "" {
		w.t.Errorf("%s ran again after it had finished", key)
	}
	if w.runs[key]++; w.runs[key] > 1 && !told {
		w.t.Errorf("%s ran again without being told", key)
	}
	return fmt.Sprint(secret, w.runs[key])
}

func (w *watched) leave(key, result string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first := w.finished[key]; first != "" && first != result {
		w.t.Errorf("%s gave %q and then %q", key, first, result)
	}
	w.finished[key] = result
}

// expect checks that every step finished, and that only those in repeats ran twice, unless that is nil.
func (w *watched) expect(events []order, repeats []string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range events {
		for _, name := range stepNames {
			key := event.ID + " " + name
			if w.finished[key] == "" || repeats != nil && (w.runs[key] > 1) != slices.Contains(repeats, key) {
				w.t.Errorf("%s ran %d times and gave %q", key, w.runs[key], w.finished[key])
			}
		}
	}
}

func nowhere(string, order) {}

// together runs subtests at once whatever -parallel says, since each mostly waits for a lease to end.
func together[T any](t *testing.T, cases []T, test func(*testing.T, T)) {
	t.Parallel()
	for part := range slices.Chunk(cases, 20) {
		var group sync.WaitGroup
		for _, c := range part {
			group.Go(func() { t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) { test(t, c) }) })
		}
		group.Wait()
	}
}

func TestAWorkerIsKilledAtEveryPoint(t *testing.T) {
	type crash struct {
		point string
		// A lone event's steps go into its record, and those of a batch into a journal.
		events int
	}
	var crashes []crash
	for _, name := range stepNames {
		for _, when := range []string{"before ", "in ", "after "} {
			crashes = append(crashes, crash{when + name, 1}, crash{when + name, 12})
		}
	}
	together(t, crashes, func(t *testing.T, c crash) {
		server, w := ratchettest.NewServer(t), watch(t)
		events := orders("o", c.events)
		reached, buried := make(chan struct{}, 100), make(chan struct{})
		bury := sync.OnceFunc(func() { close(buried) })
		defer bury()
		victim := start(t, server, config{Handle: w.handler(func(point string, _ order) {
			if point == c.point {
				reached <- struct{}{}
				<-buried
			}
		})})
		victim.add(events...)
		for range events {
			<-reached
		}
		survivor := start(t, server, config{Handle: w.handler(nowhere)})
		victim.proxy.Cut()
		victim.stop() // returns although its handlers never do
		survivor.reach("done", events...)
		repeats := []string{}
		if name, inside := strings.CutPrefix(c.point, "in "); inside {
			for _, event := range events {
				repeats = append(repeats, event.ID+" "+name)
			}
		}
		w.expect(events, repeats)
		survivor.clean()
	})
}

func isWrite(f ratchettest.Frame) bool {
	own := strings.HasPrefix(f.Subject, "ratchet.") && !strings.Contains(f.Subject, ".instance.") && !strings.HasSuffix(f.Subject, ".epoch")
	return f.ToServer && (own || strings.HasPrefix(f.Subject, "$JS.API.STREAM.MSG.DELETE."))
}

func TestAWorkerIsKilledAfterEveryWrite(t *testing.T) {
	writes := make([]int, 60)
	for i := range writes {
		writes[i] = i + 1
	}
	together(t, writes, func(t *testing.T, nth int) {
		server, w := ratchettest.NewServer(t), watch(t)
		events := orders("o", 10) // eight go into a page
		events[0].Customer, events[1].Customer = secret, secret
		cfg := config{Order: byCustomer, Handle: w.handler(nowhere)}
		victim := start(t, server, cfg)
		cut := victim.proxy.CutAfter(nth, isWrite)
		ctx, cancel := context.WithCancel(t.Context())
		added := make(chan error)
		go func() { added <- victim.Add(ctx, events...) }()
		select {
		case <-cut:
		case <-time.After(3 * time.Second): // it made fewer writes, which varies with how batches form
			victim.proxy.Cut()
		}
		cancel()
		victim.stop()
		survivor := start(t, server, cfg)
		if <-added != nil {
			survivor.add(events...)
		}
		survivor.reach("done", events...)
		w.expect(events, nil)
		survivor.clean()
	})
}

func TestAThawedWorkerGoesNoFurther(t *testing.T) {
	server, w := newServer(t), watch(t)
	events := orders("o", 12)
	var frozen atomic.Int32
	thaw := make(chan struct{})
	sleeper := start(t, server, config{Handle: w.handler(func(point string, o order) {
		if point == "in two" {
			frozen.Add(1)
			<-thaw
		} else if frozen.Load() == 12 {
			t.Errorf("%s went on to %q in the thawed instance", o.ID, point)
		}
	})})
	sleeper.add(events...)
	ratchettest.Until(t, "all are in step two", func() bool { return frozen.Load() == 12 })
	sleeper.proxy.Freeze()
	other := start(t, server, config{Handle: w.handler(nowhere)})
	other.reach("done", events...)
	sleeper.proxy.Restore()
	close(thaw)
	sleeper.stop()
	w.expect(events, nil)
	other.clean()
}

func TestACleanStopRepeatsNothing(t *testing.T) {
	server, w := newServer(t), watch(t)
	events := orders("o", 400)
	var steps atomic.Int32
	cfg := config{Concurrency: 4, Handle: w.handler(func(string, order) { steps.Add(1); time.Sleep(time.Millisecond) })}
	first := start(t, server, cfg)
	first.add(events...)
	ratchettest.Until(t, "it is under way", func() bool { return steps.Load() > 200 })
	first.stop()
	second := start(t, server, cfg)
	second.reach("done", events...)
	w.expect(events, []string{})
	second.clean()
}

func TestNATSRestartsUnderLoad(t *testing.T) {
	server, w := newServer(t), watch(t)
	events := orders("o", 1000)
	var steps atomic.Int32
	cfg := config{Concurrency: 32, Handle: w.handler(func(string, order) { steps.Add(1); time.Sleep(time.Millisecond) })}
	one, _ := start(t, server, cfg), start(t, server, cfg)
	one.add(events...)
	ratchettest.Until(t, "it is under way", func() bool { return steps.Load() > 2000 })
	server.Restart()
	one.reach("done", events...)
	w.expect(events, nil)
	one.clean()
}

func TestAClusterLosesItsLeaderUnderLoad(t *testing.T) {
	t.Parallel()
	cluster, w := ratchettest.NewCluster(t), watch(t)
	events := orders("o", 300)
	for i := range 20 {
		events[i].Customer = fmt.Sprint(i % 5)
	}
	var steps atomic.Int32
	cfg := config{Concurrency: 16, Order: byCustomer, Handle: w.handler(func(string, order) { steps.Add(1); time.Sleep(time.Millisecond) })}
	one, _ := declareOn(t, cluster.Connect(), cfg).run(), declareOn(t, cluster.Connect(), cfg).run()
	ratchettest.Eventually(t, func() error { return one.Add(t.Context(), events...) })
	ratchettest.Until(t, "it is under way", func() bool { return steps.Load() > 500 })
	cluster.Leader("RATCHET_INBOX_test").Stop()
	one.reach("done", events...)
	w.expect(events, nil)
	one.clean()
}
