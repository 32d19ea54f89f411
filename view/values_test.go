package view_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/storage"
)

func TestKeysOfABodyMatchInAnyCase(t *testing.T) {
	v := declare(nil, view.Config{Store: newRig(t).store()})
	must(t, v.Apply(t.Context(), event("create", "a", 1, `{"Name":"n","BALANCE":7}`)))
	await(t, v, "a", "n@1 7@1")
}

func TestEventIDsThatAreNumbersCompareAsNumbers(t *testing.T) {
	var conflicts []view.Conflict
	v := declare(nil, view.Config{Store: newRig(t).store(), OnConflict: func(c view.Conflict) { conflicts = append(conflicts, c) }})
	ascending := []string{"-10", "-9", "007", "7", "9", "9.5", "10", "1e2", "99999999999999999999", "100000000000000000000", "1a", "e10", "e9"}
	for i, first := range ascending {
		for j, second := range ascending {
			if i == j {
				continue
			}
			model := first + " " + second
			for _, id := range []string{first, second} {
				e := event("create", model, 1, `{"name":"`+id+`"}`)
				e.ID = id
				must(t, v.Apply(t.Context(), e))
			}
			winner := ascending[max(i, j)]
			if got := get(t, v, model); got != winner+"@1 0@0" || conflicts[len(conflicts)-1].Winner != winner {
				t.Errorf("%s gave %s and %+v", model, got, conflicts[len(conflicts)-1])
			}
		}
	}
}

func TestCreateThatLosesToADeleteIsReported(t *testing.T) {
	var conflicts []view.Conflict
	v := declare(nil, view.Config{Store: newRig(t).store(), OnConflict: func(c view.Conflict) { conflicts = append(conflicts, c) }})
	first, deleted := event("create", "", 2, `{}`), event("delete", "", 4, "")
	create := func(id string, version int64, at time.Time) view.RawEvent {
		return view.RawEvent{ID: id, Type: "create", Version: version, Time: at, Body: []byte(`{}`)}
	}
	later := noon.Add(time.Hour)
	for name, c := range map[string]struct {
		last               view.RawEvent
		reported, rejected bool
	}{
		"a duplicate":                    {first, false, false},
		"a late create of an older life": {create("old", 1, noon), false, false},
		"the same version":               {create("again", 2, later), true, true},
		"the same version and no time":   {create("again", 2, time.Time{}), true, true},
		"the same ID, after the delete":  {create(first.ID, 2, later), true, false},
		"a lower version, dated later":   {create("again", 1, later), true, false},
		"the delete's version":           {create("again", 4, time.Time{}), true, false},
	} {
		for _, size := range []int{1, 3} {
			events, id := []view.RawEvent{first, deleted, c.last}, fmt.Sprint(name, ", in batches of ", size)
			for i := range events {
				events[i].ModelID = id
			}
			var err error
			conflicts = nil
			for batch := range slices.Chunk(events, size) {
				err = errors.Join(err, v.Apply(t.Context(), batch...))
			}
			want := view.Conflict{ModelID: id, Version: c.last.Version, Winner: deleted.ID, Loser: c.last.ID}
			if slices.Equal(conflicts, []view.Conflict{want}) != c.reported || !c.reported && len(conflicts) > 0 {
				t.Errorf("%s: reported %+v", id, conflicts)
			}
			if rejected, ok := errors.AsType[*view.RejectedError](err); (err != nil) != c.rejected || ok && rejected.Reasons[size-1] == nil {
				t.Errorf("%s: got %v", id, err)
			}
			await(t, v, id, "absent")
		}
	}
}

func TestCreateThatReusesAVersionIsADeadLetter(t *testing.T) {
	r := newRig(t)
	i := r.instance(view.Config{})
	again := event("create", "a", 1, `{"name":"second"}`)
	again.ID = "again"
	i.run()
	r.publish(event("create", "a", 1, `{"name":"first"}`), event("delete", "a", 2, "{}"), again)
	if letter := i.letters(1)[0]; !strings.Contains(letter.Reason, "a version above the delete's") || !strings.Contains(string(letter.Body), "second") {
		t.Errorf("got %+v", letter)
	}
}

func TestUnreadableModelHidesNoOthers(t *testing.T) {
	type changed struct {
		Name view.Field[int] `json:"name"`
	}
	r := newRig(t)
	must(t, declare(nil, view.Config{Store: r.store()}).Apply(t.Context(),
		event("create", "a", 1, `{}`), event("create", "bad", 1, `{"name":"secret"}`), event("create", "c", 1, `{}`), event("create", "d", 1, `{}`)))
	v := view.New[changed](nil, view.Config{Name: "accounts", Store: r.store()})
	_, err := v.Get(t.Context(), "bad")
	if !errors.Is(err, view.ErrUnreadable) || !strings.Contains(err.Error(), "field name") || strings.Contains(err.Error(), "secret") {
		t.Errorf("Get gave %v", err)
	}
	page, next, err := v.List(t.Context(), "", 3)
	if len(page) != 2 || !errors.Is(err, view.ErrUnreadable) || !strings.Contains(err.Error(), `"bad"`) {
		t.Errorf("the first page is %v, %v", page, err)
	}
	if page, _, err = v.List(t.Context(), next, 3); err != nil || len(page) != 1 || page[0].ID != "d" {
		t.Errorf("the second page is %v, %v", page, err)
	}
}

type cart struct {
	Name  view.Field[string] `json:"name"`
	Items view.Map[int]      `json:"items"`
}

func declareCarts(store storage.Store) *view.View[cart] {
	v := view.New[cart](nil, view.Config{Name: "carts", Store: store})
	view.OnCreate(v, "create", func(view.Event[struct{}]) cart { return cart{} })
	view.OnUpdate(v, "add", func(e view.Event[string]) cart { return cart{Items: view.Map[int]{e.Body: view.Set(int(e.Version))}} })
	return v
}

func stored(t *testing.T, store storage.Store, id string) storage.Record {
	t.Helper()
	records, err := store.Load(t.Context(), []string{id})
	must(t, err)
	return records[0]
}

// The records are as the first release wrote them. It knows no Map, and no event ID of a create.
func TestModelsOfTheFirstRelease(t *testing.T) {
	const (
		v1 = `{"version":1,"time":"2025-03-01T12:00:01Z"}`
		v2 = `{"version":2,"time":"2025-03-01T12:00:02Z"}`
		v5 = `{"version":5,"time":"2025-03-01T12:00:05Z"}`
		v7 = `{"version":7,"time":"2025-03-01T12:00:07Z"}`
	)
	store := newRig(t).store()
	_, err := store.Save(t.Context(), []storage.Record{
		{
			ID: "live", Meta: []byte(`{"format":1,"created":` + v1 + `,"newest":` + v1 + `}`),
			Data: []byte(`{"name":{"version":1,"eventId":"e1","digest":"2x","data":"n"},"items":{"version":1,"eventId":"e1","digest":"2x","data":["a Field"]}}`),
		},
		{ID: "deleted", Meta: []byte(`{"format":1,"created":` + v1 + `,"deleted":` + v2 + `,"newest":` + v2 + `}`)},
		{
			ID: "created again", Meta: []byte(`{"format":1,"created":` + v5 + `,"newest":` + v7 + `}`),
			Data: []byte(`{"items:entries":{"version":7,"eventId":"","digest":"","data":[` +
				`{"key":"new","version":7,"eventId":"e7","digest":"2x","data":7},{"key":"old","version":3,"eventId":"e3","digest":"2x","data":3}]}}`),
		},
	})
	must(t, err)
	v := declareCarts(store)
	must(t, v.Apply(t.Context(), event("add", "live", 2, `"mug"`), event("create", "deleted", 1, "")))
	for id, want := range map[string]string{
		"live":          `{"name":{"version":1,"data":"n"},"items":{"mug":{"version":2,"data":2}}}`,
		"created again": `{"name":null,"items":{"new":{"version":7,"data":7}}}`,
	} {
		model, err := v.Get(t.Context(), id)
		must(t, err)
		if got, _ := json.Marshal(model.Data); string(got) != want {
			t.Errorf("%s is %s", id, got)
		}
	}
	if got := string(stored(t, store, "live").Data); !strings.Contains(got, `"items:entries":{"version":2,"data":[{"key":"mug"`) || !strings.Contains(got, "a Field") {
		t.Errorf("stored %s", got)
	}

	must(t, v.Apply(t.Context(), event("add", "created again", 7, `"new"`)))
	if got := string(stored(t, store, "created again").Data); strings.Contains(got, "old") {
		t.Errorf("queries still find the obsolete key: %s", got)
	}
	again := event("create", "deleted", 1, "")
	again.Time = noon.Add(time.Hour)
	if _, ok := errors.AsType[*view.RejectedError](v.Apply(t.Context(), again)); !ok {
		t.Error("a second create at the same version went unreported")
	}
}
