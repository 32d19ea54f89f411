package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestAFullInboxHoldsUpNoOther(t *testing.T) {
	var running, others atomic.Int32
	release := make(chan struct{})
	open := sync.OnceFunc(func() { close(release) })
	defer open()
	in := declare(t, newServer(t), config{Concurrency: 3, Handle: func(context.Context, *inbox.Run, order) error {
		if now := running.Add(1); now > 3 {
			t.Errorf("%d run at once", now)
		}
		defer running.Add(-1)
		<-release
		return nil
	}})
	other := inbox.New(in.engine, config{
		Name: "other", ID: func(o order) string { return o.ID },
		Handle: func(context.Context, *inbox.Run, order) error { others.Add(1); return nil },
	})
	events := orders("o", 200)
	in.run().add(events...)
	ratchettest.Until(t, "three run", func() bool { return running.Load() == 3 })
	must(t, other.Add(t.Context(), events...))
	ratchettest.Until(t, "the other inbox is through", func() bool { return others.Load() == 200 })
	open()
	in.reach("done", events...)
}

func TestSlowEventsHoldUpNoOthers(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	in := start(t, newServer(t), config{Concurrency: 16, Handle: func(_ context.Context, run *inbox.Run, o order) error {
		if strings.HasPrefix(o.ID, "slow") {
			<-release
		}
		return run.Do("s", nothing)
	}})
	for _, slow := range orders("slow", 10) {
		quick := orders("quick"+slow.ID+"-", 50)
		in.add(append(quick, slow)...)
		in.reach("done", quick...)
	}
}

func TestRate(t *testing.T) {
	var d diary
	in := start(t, newServer(t), config{Rate: 20, Handle: d.note})
	began := time.Now()
	in.add(orders("o", 21)...)
	d.await(t, "o", 21)
	if took := time.Since(began); took < time.Second {
		t.Errorf("21 events at 20 a second took %s", took)
	}
}

func TestOneKeyRunsInVersionOrderAcrossInstances(t *testing.T) {
	server := newServer(t)
	var d diary
	var busy sync.Map
	cfg := config{Order: byCustomer, Handle: func(_ context.Context, run *inbox.Run, o order) error {
		if _, overlap := busy.LoadOrStore(o.Customer, o.ID); overlap {
			t.Errorf("%s overlaps another event", o.ID)
		}
		defer busy.Delete(o.Customer)
		return run.Do("s", func() error {
			if o.Version == 0 && !run.MayHaveRun() {
				return errors.New("keeps its turn through a retry")
			}
			if d.write("%s %d", o.Customer, o.Version); o.Version == 2 {
				return ratchet.Permanent(errors.New("gives its turn up"))
			}
			return nil
		})
	}}
	one, _ := start(t, server, cfg), start(t, server, cfg)
	var events []order
	var want []string
	for version := range int64(20) {
		want = append(want, fmt.Sprint(version-3))
		for customer := range 5 {
			events = append(events, order{ID: fmt.Sprint(customer, "/", version), Customer: fmt.Sprint("c", customer), Version: version - 3})
		}
	}
	one.add(ratchettest.Shuffle(1, events)...)
	one.reach("done", events[95:]...)
	for customer := range 5 {
		d.expect(t, fmt.Sprint("c", customer, " "), want...)
	}
}

func TestALateLowVersionWaitsForTheEventThatHasStarted(t *testing.T) {
	var d diary
	release := make(chan struct{})
	open := sync.OnceFunc(func() { close(release) })
	defer open()
	in := start(t, newServer(t), config{Order: byCustomer, Handle: func(_ context.Context, _ *inbox.Run, o order) error {
		if d.write("%s", o.ID); o.ID == "v5" {
			<-release
		}
		return nil
	}})
	in.add(order{ID: "v5", Customer: secret, Version: 5})
	d.await(t, "v", 1)
	late := []order{{ID: "v9", Customer: secret, Version: 9}, {ID: "v1b", Customer: secret, Version: 1}, {ID: "v1a", Customer: secret, Version: 1}}
	in.add(append(slices.Clone(late), order{ID: "other", Customer: "other"})...)
	in.reach("done", order{ID: "other"})
	if x, err := in.explain("v9"); err != nil || !strings.Contains(fmt.Sprint(x), "behind event v5") {
		t.Errorf("v9 is %v, %v", x, err)
	}
	open()
	in.reach("done", late...)
	d.expect(t, "v", "5", "1b", "1a", "9")
	in.clean()
}
