package inbox_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ratchettest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the property test's first seed")
	seeds     = flag.Uint64("seeds", 6, "how many seeds the property test runs")
)

// saga is a handler with every kind of step. An event's Note says what goes wrong for it, and its result is
// the path that it took. It fails the test as watched does, and if an event takes both paths.
type saga struct {
	*watched
	// at is called at each point that a handler reaches, such as "in charge".
	at func(point string)
}

func (s saga) step(run *inbox.Run, name string, failure func() error) error {
	key := run.ID() + " " + name
	result, err := inbox.Step(run, name, func() (string, error) {
		defer s.at("in " + name)
		return s.enter(key, run.MayHaveRun()), failure()
	})
	if err == nil {
		s.leave(key, result)
		s.at("after " + name)
	}
	return err
}

func (s saga) handle(_ context.Context, run *inbox.Run, o order) error {
	path, err := "shipped", s.fulfil(run, o)
	if run.Catch(err) {
		s.at("after the catch")
		path = "refunded: " + err.Error()
		if errors.Is(err, inbox.ErrCancelled) {
			path = "refunded: cancelled"
		}
		err = s.step(run, "refund", nothing)
	}
	return errors.Join(err, run.SetResult(path))
}

func (s saga) fulfil(run *inbox.Run, o order) error {
	if err := s.step(run, "charge", nothing); err != nil {
		return err
	}
	if err := inbox.Each(run, []string{"north", "south"}, func(run *inbox.Run, house string) error {
		if err := s.step(run, "ask "+house, nothing); err != nil {
			return err
		}
		return s.step(run, "reserve "+house, func() error {
			if house == "south" && strings.Contains(o.Note, "sold out") {
				return ratchet.Permanent(errors.New("sold out"))
			} else if house == "north" && strings.Contains(o.Note, "busy") && !run.MayHaveRun() {
				return errBusy
			}
			return nil
		})
	}); err != nil {
		return err
	}
	timeout := day
	if strings.Contains(o.Note, "hasty") {
		timeout = 200 * time.Millisecond
	}
	if _, err := inbox.Wait[int](run, "paid", timeout); err != nil {
		return err
	}
	s.at("after the wait")
	return s.step(run, "ship", nothing)
}

// check compares how an event ended with the results that it may have, and with the steps that ran.
func (s saga) check(in *instance, id string, results ...string) {
	s.t.Helper()
	got := in.await(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	result, ran := strings.Trim(string(got.Result), `"`), func(step string) bool { return s.runs[id+" "+step] > 0 }
	cancelled := result == "" || result == "refunded: cancelled"
	if !slices.Contains(results, result) || (got.State == inbox.Cancelled) != cancelled || got.State == inbox.Dead ||
		ran("refund") != strings.HasPrefix(result, "refunded") || result == "" && ran("charge") ||
		result == "shipped" && (!ran("reserve north") || !ran("reserve south") || !ran("ship")) ||
		ran("refund") && s.finished[id+" ship"] != "" {
		s.t.Errorf("%s ended as %s with %q (%s), want one of %q", id, got.State, result, got.Reason, results)
	}
}

const timedOut = "refunded: the signal did not come in time"

func TestAWorkflowIsKilledAtEveryPoint(t *testing.T) {
	type crash struct {
		point, fate string
		events      int
	}
	var crashes []crash
	for _, events := range batchSizes {
		for _, point := range []string{"in charge", "after charge", "in ask north", "after ask south", "in reserve south", "after reserve north", "after the wait", "in ship", "after ship"} {
			crashes = append(crashes, crash{point, "paid", events})
		}
		for _, point := range []string{"after the catch", "in refund", "after refund"} {
			crashes = append(crashes, crash{point, "sold out", events}, crash{point, "hasty", events}, crash{point, "cancelled", events})
		}
	}
	together(t, crashes, func(t *testing.T, c crash) {
		server, w := ratchettest.NewServer(t), watch(t)
		client, events := declare(t, server, config{}), orders("o", c.events)
		reached, buried := make(chan struct{}, 100), make(chan struct{})
		defer close(buried)
		victim := start(t, server, config{Handle: saga{w, func(point string) {
			if point == c.point {
				reached <- struct{}{}
				<-buried
			}
		}}.handle})
		for i, event := range events {
			if events[i].Note = c.fate; c.fate == "paid" {
				must(t, client.Signal(t.Context(), event.ID, "paid", 1))
			}
		}
		client.add(events...)
		if c.fate == "cancelled" {
			client.reach("awaiting", events...)
			for _, event := range events {
				must(t, client.Cancel(t.Context(), event.ID))
			}
		}
		for range events {
			<-reached
		}
		survivor := saga{w, func(string) {}}
		start(t, server, config{Handle: survivor.handle})
		start(t, server, config{Handle: survivor.handle})
		victim.proxy.Cut()
		victim.stop()
		want := map[string]string{"paid": "shipped", "sold out": "refunded: sold out", "hasty": timedOut, "cancelled": "refunded: cancelled"}
		for _, event := range events {
			survivor.check(client, event.ID, want[c.fate])
		}
		client.holdsOnlyEnds("inbox", "state")
	})
}

// Each seed is a random history of events, signals and cancels, on three instances that are killed after a random write.
func TestProperty(t *testing.T) {
	var all []uint64
	for seed := range *seeds {
		all = append(all, *firstSeed+seed)
	}
	for part := range slices.Chunk(all, 6) {
		t.Run("", func(t *testing.T) { together(t, part, history) })
	}
}

func history(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	server := ratchettest.NewServer(t)
	s := saga{watch(t), func(string) {}}
	cfg := config{Order: byCustomer, Handle: s.handle}
	client := declare(t, server, cfg)
	var work sync.WaitGroup
	for range 3 {
		victim := start(t, server, cfg)
		cut := victim.proxy.CutAfter(1+random.IntN(150), isWrite)
		go func() {
			select {
			case <-cut:
				victim.stop()
			case <-t.Context().Done():
			}
		}()
	}

	soon := func(do func() error) {
		delay := time.Duration(random.IntN(400)) * time.Millisecond
		work.Go(func() {
			time.Sleep(delay)
			if err := do(); err != nil && !errors.Is(err, inbox.ErrEnded) {
				t.Error(err)
			}
		})
	}
	allowed, cancels := map[string][]string{}, map[string]bool{}
	for group := range 5 {
		events := orders(fmt.Sprint("g", group, "-"), 1+random.IntN(20))
		for i := range events {
			e := &events[i]
			if random.IntN(4) == 0 {
				e.Customer, e.Version = fmt.Sprint("c", random.IntN(4)), random.Int64N(10)
			}
			e.Note = []string{"", "busy", "sold out", "sold out and busy", "hasty", "hasty"}[random.IntN(6)]
			signals, hasty := random.IntN(3), e.Note == "hasty"
			cancels[e.ID] = random.IntN(3) == 0 || signals == 0 && !hasty
			for range signals {
				soon(func() error { return client.Signal(t.Context(), e.ID, "paid", 1) })
			}
			if strings.HasPrefix(e.Note, "sold out") {
				allowed[e.ID] = []string{"refunded: sold out"}
			} else if signals > 0 {
				allowed[e.ID] = []string{"shipped"}
			}
			if hasty {
				allowed[e.ID] = append(allowed[e.ID], timedOut)
			}
			if cancels[e.ID] {
				allowed[e.ID] = append(allowed[e.ID], "", "refunded: cancelled")
			}
		}
		client.add(events...)
		soon(func() error { return client.Add(t.Context(), events...) })
		for _, e := range events {
			if cancels[e.ID] {
				soon(func() error { return client.Cancel(t.Context(), e.ID) })
			}
		}
	}
	work.Wait()
	start(t, server, cfg)
	for id, results := range allowed {
		s.check(client, id, results...)
	}
	client.holdsOnlyEnds("state")
}
