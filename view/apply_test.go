package view_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/storage"
)

func TestEventsOfOneModelBecomeOneWrite(t *testing.T) {
	store := &spy{Store: newRig(t).store()}
	v := declare(nil, view.Config{Store: store})
	events := []view.RawEvent{event("update", "a", 3, `{"balance":3}`), event("create", "a", 1, `{"name":"n","balance":1}`), event("update", "a", 2, `{"balance":2}`)}
	must(t, v.Apply(t.Context(), events...))
	must(t, v.Apply(t.Context(), append(events, event("unknown", "", 0, ""))...))

	got, err := v.Get(t.Context(), "a")
	must(t, err)
	if describe(&got) != "n@1 3@3" || got.CreatedAt != events[1].Time || got.UpdatedAt != events[0].Time || store.saved.Load() != 1 {
		t.Errorf("got %+v after %d writes", got, store.saved.Load())
	}
	if diff := cmp.Diff(view.Stats{Applied: 3, Superseded: 3, Skipped: 1}, v.Stats()); diff != "" {
		t.Error(diff)
	}
}

func TestWriteConflictIsRetriedInPlace(t *testing.T) {
	r := newRig(t)
	rival := declare(nil, view.Config{Store: r.store()})
	version := int64(10)
	v := declare(nil, view.Config{Store: &spy{Store: r.store(), beforeSave: func([]string) error {
		if version++; version > 15 {
			return nil
		}
		return rival.Apply(t.Context(), event("update", "a", version, `{"balance":7}`))
	}}})
	must(t, v.Apply(t.Context(), event("create", "a", 1, `{"name":"n"}`)))
	await(t, v, "a", "n@1 7@15")
}

// lagging answers Peek as a replica would that stopped at some moment.
type lagging struct {
	storage.Store
	then storage.Record
}

func (l lagging) Peek(context.Context, []string) ([]storage.Record, error) {
	return []storage.Record{l.then}, nil
}

func TestStaleReadLosesNothing(t *testing.T) {
	store := newRig(t).store()
	v := declare(nil, view.Config{Store: store})
	must(t, v.Apply(t.Context(), event("create", "a", 1, `{"name":"`+strings.Repeat("x", 600)+`"}`)))
	then, err := store.Load(t.Context(), []string{"a"})
	must(t, err)
	must(t, v.Apply(t.Context(), event("update", "a", 5, `{"name":"short"}`)))

	for i, limit := range []int{0, 500} { // at 500, the event fits only the newest state
		behind := declare(nil, view.Config{Store: lagging{store, then[0]}, MaxModelBytes: limit})
		must(t, behind.Apply(t.Context(), event("update", "a", int64(2+i), `{"balance":2}`)))
		await(t, behind, "a", fmt.Sprint("short@5 2@", 2+i))
	}
}

func TestConflictsResolveOneWayAndAreReported(t *testing.T) {
	var reported []view.Conflict
	v := declare(nil, view.Config{Store: newRig(t).store(), OnConflict: func(c view.Conflict) { reported = append(reported, c) }})
	for _, ids := range [][2]string{{"x", "y"}, {"same", "same"}} {
		var results []string
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			model := fmt.Sprint(ids, order)
			reported = nil
			for _, i := range order {
				e := event("create", model, 4, fmt.Sprintf(`{"balance":%d}`, i))
				e.ID = ids[i]
				must(t, v.Apply(t.Context(), e))
			}
			results = append(results, get(t, v, model))
			if want := (view.Conflict{ModelID: model, Field: "balance", Version: 4, Winner: ids[1], Loser: ids[0]}); !slices.Equal(reported, []view.Conflict{want}) {
				t.Errorf("reported %+v, want %+v", reported, want)
			}
		}
		if results[0] != results[1] || ids[1] == "y" && results[0] != "@0 1@4" {
			t.Errorf("IDs %q gave %q", ids, results)
		}
	}
	// A duplicate that was serialised anew is no conflict.
	must(t, v.Apply(t.Context(), event("create", "a", 1, `{"name":"n","balance":1}`), event("create", "a", 1, `{ "balance":1, "name":"n" }`)))
	if got := v.Stats().Conflicts; got != 4 {
		t.Errorf("counted %d conflicts, want 4", got)
	}
}

func TestFieldsCanBeAddedDuringARollout(t *testing.T) {
	type wider struct {
		Name view.Field[string]   `json:"name"`
		Tags view.Field[[]string] `json:"tags"`
		Note string               `json:"-"`
	}
	store := newRig(t).store()
	old, next := declare(nil, view.Config{Store: store}), view.New[wider](nil, view.Config{Name: "accounts", Store: store})
	view.OnCreate(next, "create", func(view.Event[struct{}]) wider { return wider{} })
	view.OnUpdate(next, "tagged", func(e view.Event[[]string]) wider { return wider{Tags: view.Set(e.Body)} })

	must(t, old.Apply(t.Context(), event("create", "a", 1, `{"name":"n","balance":1}`)))
	if got, err := next.Get(t.Context(), "a"); err != nil || got.Data.Name.Value() != "n" || got.Data.Tags.IsSet() {
		t.Fatalf("got %+v, %v", got, err)
	}
	must(t, next.Apply(t.Context(), event("tagged", "a", 2, `["vip"]`)))
	must(t, old.Apply(t.Context(), event("update", "a", 3, `{"name":"m"}`)))
	await(t, old, "a", "m@3 1@1")
	if got, err := next.Get(t.Context(), "a"); err != nil || !slices.Equal(got.Data.Tags.Value(), []string{"vip"}) {
		t.Errorf("the older instance lost the new field: %+v, %v", got, err)
	}
}

func TestDeleteErasesTheValues(t *testing.T) {
	store := newRig(t).store()
	v := declare(nil, view.Config{Store: store})
	for _, e := range []view.RawEvent{event("create", "a", 1, `{"name":"secret"}`), event("delete", "a", 3, ""), event("update", "a", 2, `{"name":"secret"}`)} {
		must(t, v.Apply(t.Context(), e))
	}
	records, err := store.Load(t.Context(), []string{"a"})
	if err != nil || records[0].Data != nil || strings.Contains(string(records[0].Meta), "secret") {
		t.Errorf("got %s and %s, %v", records[0].Data, records[0].Meta, err)
	}
}

func TestApplyRejectsOnlyWhatIsBad(t *testing.T) {
	type free struct{ Value view.Field[any] }
	r := newRig(t)
	v := view.New[free](nil, view.Config{Name: "free", Store: r.store(), MaxModelBytes: 8 << 20})
	view.OnCreate(v, "set", func(e view.Event[json.RawMessage]) free { return free{view.Set[any](e.Body)} })
	view.OnCreate(v, "nan", func(view.Event[struct{}]) free { return free{view.Set[any](math.NaN())} })
	view.OnCreate(v, "panic", func(e view.Event[string]) free { panic(e.Body) })
	_, err := r.Bucket("view_bank_accounts", 1).PutString(t.Context(), "foreign", "not ours")
	must(t, err)

	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	cases := []struct {
		event  view.RawEvent
		reason string
	}{
		{event("set", "a", 1, `"good"`), ""},
		{event("set", "a", 2, `"`+strings.Repeat("x", 2<<20)+`"`), "that NATS allows"},
		{event("set", "b", 1, `"`+strings.Repeat("x", 9<<20)+`"`), "MaxModelBytes"},
		{event("set", "c", 1, `"`+strings.Repeat("x", 2<<20)+`"`), ""}, // superseded by the next
		{event("set", "c", 2, nested(9900)), ""},
		{event("set", "a", 3, nested(9999)), "nested too deeply"},
		{event("set", "a", 0, `1`), "no version"},
		{event("set", "\xff", 1, `1`), "UTF-8"},
		{event("nan", "a", 4, ""), "field Value: this interface {} cannot be stored as JSON: it holds NaN"},
		{event("panic", "a", 5, `"secret"`), "panic"},
		{event("set", "foreign", 1, `1`), "not written by a view"},
	}
	var events []view.RawEvent
	for _, c := range cases {
		events = append(events, c.event)
	}
	err = v.Apply(t.Context(), events...)
	rejected, ok := errors.AsType[*view.RejectedError](err)
	if !ok {
		t.Fatal(err)
	}
	for i, c := range cases {
		got := rejected.Reasons[i]
		if (got == nil) != (c.reason == "") || got != nil && (!strings.Contains(got.Error(), c.reason) || strings.Contains(got.Error(), "secret")) {
			t.Errorf("event %d: got %v, want %q", i, got, c.reason)
		}
	}
	for id, version := range map[string]int64{"a": 1, "c": 2} {
		if got, err := v.Get(t.Context(), id); err != nil || got.Data.Value.Version() != version {
			t.Errorf("%s is at version %d, %v", id, got.Data.Value.Version(), err)
		}
	}
}

func TestApplyRunsTheHookAgainOnRedelivery(t *testing.T) {
	v := declare(nil, view.Config{Store: newRig(t).store()})
	var seen []string
	failure := errors.New("cache is down")
	v.OnChange(func(_ context.Context, _ string, m *view.Model[account]) error {
		if seen = append(seen, describe(m)); len(seen) == 1 {
			return failure
		}
		return nil
	})
	e := event("create", "a", 1, `{"name":"n"}`)
	if err := v.Apply(t.Context(), e); !errors.Is(err, failure) {
		t.Fatalf("got %v, want the hook's error", err)
	}
	must(t, v.Apply(t.Context(), e))
	if !slices.Equal(seen, []string{"n@1 0@0", "n@1 0@0"}) {
		t.Errorf("the hook saw %q", seen)
	}
}

func TestOvertakenHookEndsOnTheNewest(t *testing.T) {
	store := newRig(t).store()
	slow, fast := declare(nil, view.Config{Store: store}), declare(nil, view.Config{Store: store})
	var index string
	var once sync.Once
	fast.OnChange(func(_ context.Context, _ string, m *view.Model[account]) error { index = describe(m); return nil })
	slow.OnChange(func(ctx context.Context, _ string, m *view.Model[account]) (err error) {
		once.Do(func() { err = fast.Apply(ctx, event("delete", "a", 2, "")) })
		index = describe(m)
		return err
	})
	must(t, slow.Apply(t.Context(), event("create", "a", 1, `{"name":"n"}`)))
	if index != "absent" {
		t.Errorf("the index holds %q after a delete", index)
	}
}

func TestMistakesInADeclaration(t *testing.T) {
	type bare struct{ Name string }
	type embeds struct{ Name struct{ view.Field[string] } }
	type hides struct {
		Home view.Field[struct{ city string }]
	}
	type typo struct {
		Name string `ratchet:"requierd"`
	}
	r := newRig(t)
	config := view.Config{Name: "v", Stream: "EVENTS"}
	for want, declare := range map[string]func(*ratchet.Engine){
		"bare.Name must be":   func(e *ratchet.Engine) { view.New[bare](e, config) },
		"embeds.Name must be": func(e *ratchet.Engine) { view.New[embeds](e, config) },
		"must be a struct":    func(e *ratchet.Engine) { view.New[*account](e, config) },
		"is already that of":  func(e *ratchet.Engine) { view.New[account](e, config); view.New[account](e, config) },
		"letters, digits":     func(e *ratchet.Engine) { view.New[account](e, view.Config{Name: "a.b"}) },
		"city would be lost":  func(e *ratchet.Engine) { view.New[hides](e, config) },
		"has no OnCreate":     func(e *ratchet.Engine) { view.OnUpdate(view.New[account](e, config), "update", setFields) },
		"requierd": func(e *ratchet.Engine) {
			view.OnUpdate(declare(e, view.Config{}), "t", func(view.Event[typo]) account { return account{} })
		},
		"two handlers":      func(e *ratchet.Engine) { view.OnDelete(declare(e, view.Config{}), "create") },
		"need a Config.Str": func(e *ratchet.Engine) { declare(e, view.Config{Subjects: []string{"a"}}) },
	} {
		engine, err := ratchet.New(r.js, ratchet.Config{Name: "bank"})
		must(t, err)
		declare(engine)
		if err := engine.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := declare(nil, view.Config{}).Apply(t.Context()); err == nil || !strings.Contains(err.Error(), "Store") {
		t.Errorf("got %v, want the missing store named", err)
	}
}

func TestModelSurvivesJSON(t *testing.T) {
	for _, want := range []account{{}, {Name: view.Set(""), Balance: view.Set(int64(math.MaxInt64))}, {Name: view.Clear[string]()}} {
		text, err := json.Marshal(want)
		must(t, err)
		var got account
		must(t, json.Unmarshal(text, &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestLargeModelsAreReadAFewAtATime(t *testing.T) {
	most := 0
	v := declare(nil, view.Config{Store: &spy{Store: newRig(t).store(), beforeLoad: func(ids []string) error {
		most = max(most, len(ids))
		return nil
	}}})
	var creates, updates []view.RawEvent
	for n := range 200 {
		id := fmt.Sprint("m", n)
		creates = append(creates, event("create", id, 1, `{"name":"`+strings.Repeat("x", 200<<10)+`"}`))
		updates = append(updates, event("update", id, 2, `{"name":"n"}`))
	}
	must(t, v.Apply(t.Context(), creates...))
	most = 0
	must(t, v.Apply(t.Context(), updates...))
	if await(t, v, "m199", "n@2 0@0"); most > 100 {
		t.Errorf("read %d models of 200 KiB at once", most)
	}
}
