package viewtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/storage"
)

const instances = 3

type model struct {
	A, B, C view.Field[int64]
	Items   view.Map[int64]
}

// names are what an event can touch: the three fields, and then keys of Items.
var names = [...]string{"A", "B", "C", "sku-1", "", "$a.b", "é\x00"}

// body says what an event does to the fields and keys that it names. Nil clears one.
type body map[string]*int64

type event = view.Event[body]

func handle(e event) (m model) {
	touched := view.Map[int64]{}
	for name, value := range e.Body {
		touched[name] = view.Clear[int64]()
		if value != nil {
			touched[name] = view.Set(*value)
		}
	}
	m = model{A: touched["A"], B: touched["B"], C: touched["C"], Items: touched}
	maps.DeleteFunc(m.Items, func(key string, _ view.Field[int64]) bool { return slices.Contains(names[:3], key) })
	return m
}

func newView(store storage.Store) *view.View[model] {
	v := view.New[model](nil, view.Config{Name: "viewtest", Store: store})
	view.OnCreate(v, "create", handle)
	view.OnUpdate(v, "update", handle)
	view.OnDelete(v, "delete")
	return v
}

// testEveryPermutation gives each of the 720 orders of one history to a model of its own.
func testEveryPermutation(t *testing.T, open func() storage.Store) {
	const big = 1<<53 + 1
	history := []event{
		{ID: "e1", Type: "create", Version: big, Body: body{"A": new(int64(1)), "C": new(int64(1)), "$a.b": new(int64(1))}},
		{ID: "e2", Type: "delete", Version: big + 1},
		{ID: "e3", Type: "create", Version: big + 2, Body: body{"A": new(int64(3)), "B": new(int64(3)), "": new(int64(3))}},
		{ID: "9", Type: "update", Version: big + 3, Body: body{"A": new(int64(4)), "B": new(int64(4)), "sku-1": nil}},
		{ID: "10", Type: "update", Version: big + 3, Body: body{"A": new(int64(big)), "sku-1": new(int64(big))}},
		{ID: "e6", Type: "update", Version: big + 4, Body: body{"B": nil, "": nil}},
	}
	for i := range history {
		history[i].Time = epoch.Add(time.Duration(i%4) * time.Second) // clocks do not follow versions
	}
	converge(t, open, 1, permutations(history))
}

func permutations(events []event) (all [][]event) {
	if len(events) == 0 {
		return [][]event{nil}
	}
	for i, last := range events {
		for _, order := range permutations(slices.Concat(events[:i], events[i+1:])) {
			all = append(all, append(order, last))
		}
	}
	return all
}

// testRandomHistories draws versions from a small range, so that they often collide.
func testRandomHistories(t *testing.T, open func() storage.Store) {
	for seed := uint64(2); seed <= 4; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		histories := make([][]event, 150)
		for i := range histories {
			for _, n := range random.Perm(1 + random.IntN(10)) {
				e := event{
					ID: fmt.Sprint(n + 5), Type: []string{"create", "create", "delete", "update", "update", "update"}[random.IntN(6)],
					Version: 1 + random.Int64N(8), Time: epoch.Add(time.Duration(random.Int64N(1e12))), Body: body{},
				}
				for range random.IntN(7) {
					e.Body[names[random.IntN(len(names))]] = []*int64{nil, new(random.Int64()), new(int64(0))}[random.IntN(3)]
				}
				histories[i] = append(histories[i], e)
			}
		}
		converge(t, open, seed, histories)
	}
}

// converge delivers each history, with duplicates, to two models. One gets its events one write after another,
// in the given order. The other's are dealt out to instances that race. Both must end as expect says.
func converge(t *testing.T, open func() storage.Store, seed uint64, histories [][]event) {
	random := rand.New(rand.NewPCG(seed, 1))
	views := make([]*view.View[model], instances)
	for i := range views {
		views[i] = newView(open())
	}
	id := func(how string, i int) string { return fmt.Sprintf("seed %d, %s %d", seed, how, i) }
	for step, busy := 0, true; busy; step++ {
		busy = false
		batches := make([][]view.RawEvent, instances)
		deal := func(e event, modelID string) {
			text, _ := json.Marshal(e.Body)
			to := random.IntN(instances)
			batches[to] = append(batches[to], view.RawEvent{ID: e.ID, Type: e.Type, ModelID: modelID, Version: e.Version, Time: e.Time, Body: text})
			busy = true
		}
		for i, history := range histories {
			if step < len(history) {
				deal(history[step], id("in turn", i))
				deal(history[random.IntN(step+1)], id("in turn", i))
			}
			for _, e := range history[min(4*step, len(history)):min(4*step+4, len(history))] {
				deal(e, id("racing", i))
				deal(history[random.IntN(len(history))], id("racing", i))
			}
		}
		var group errgroup.Group
		for i, batch := range batches {
			group.Go(func() error { return apply(t.Context(), views[i], batch) })
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	for i, history := range histories {
		for _, modelID := range []string{id("in turn", i), id("racing", i)} {
			if got, want := observe(t.Context(), views[0], modelID), expect(history); !reflect.DeepEqual(got, want) {
				events, _ := json.Marshal(history)
				t.Fatalf("%s:\n got %+v\nwant %+v\nafter %s", modelID, got, want, events)
			}
		}
	}
}

// apply lets creates be rejected: one that repeats the version of a deleted create is, and changes no model.
func apply(ctx context.Context, v *view.View[model], batch []view.RawEvent) error {
	err := v.Apply(ctx, batch...)
	rejected, ok := errors.AsType[*view.RejectedError](err)
	if !ok {
		return err
	}
	for i, reason := range rejected.Reasons {
		if batch[i].Type != "create" || errors.Is(reason, storage.ErrRefused) {
			return reason
		}
	}
	return nil
}

// outcome is what a reader sees, less the model-wide version, which counts writes.
type outcome struct {
	Err                  error
	Live                 bool
	CreatedAt, UpdatedAt time.Time
	Fields               [len(names)]seen
}

type seen struct {
	Version, Value int64
	Set            bool
}

func observe(ctx context.Context, v *view.View[model], id string) outcome {
	m, err := v.Get(ctx, id)
	if errors.Is(err, ratchet.ErrNotFound) {
		return outcome{}
	}
	o := outcome{Err: err, Live: true, CreatedAt: m.CreatedAt, UpdatedAt: m.UpdatedAt}
	fields := []view.Field[int64]{m.Data.A, m.Data.B, m.Data.C}
	for _, key := range names[len(fields):] {
		fields = append(fields, m.Data.Items[key])
	}
	for i, f := range fields {
		o.Fields[i] = seen{f.Version(), f.Value(), f.IsSet()}
	}
	return o
}

// expect is the specification: replay the history once, version by version.
func expect(history []event) (o outcome) {
	var newest time.Time
	for _, version := range versionsOf(history) {
		events := slices.DeleteFunc(slices.Clone(history), func(e event) bool { return e.Version != version })
		slices.SortFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
		newest = events[len(events)-1].Time
		for _, e := range events {
			if e.Type == "create" {
				o = outcome{Live: true, CreatedAt: e.Time}
			}
		}
		slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID)) })
		for _, e := range events {
			for name, value := range e.Body {
				i := slices.Index(names[:], name)
				o.Fields[i] = seen{version, *cmp.Or(value, new(int64)), value != nil}
				if isKey := i >= 3; isKey && value == nil {
					o.Fields[i] = seen{}
				}
			}
		}
		o.Live = o.Live && !slices.ContainsFunc(events, func(e event) bool { return e.Type == "delete" })
	}
	if !o.Live {
		return outcome{}
	}
	o.UpdatedAt = newest
	return o
}

func versionsOf(history []event) (versions []int64) {
	for _, e := range history {
		versions = append(versions, e.Version)
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}
