package opensearch

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/view"
)

type item struct {
	Code view.Field[string] `json:"code"`
}

// itemShop is a program that has only a view.
type itemShop struct {
	*shop
	publish func(typ string, id, version int, code string)
}

func newItemShop(t *testing.T, items int) itemShop {
	s := itemShop{shop: newShop(t, 0)}
	s.nats.Stream("ITEMS", "items")
	js := s.nats.Connect()
	s.publish = func(typ string, id, version int, code string) {
		_, err := js.Publish(t.Context(), "items", fmt.Appendf(nil,
			`{"eventId":"%d-%d","type":%q,"modelId":"%[1]d","version":%[2]d,"body":{"code":%[4]q}}`, id, version, typ, code))
		must(t, err)
	}
	for n := range items {
		s.publish("created", n, 1, fmt.Sprint(n))
	}
	return s
}

func (s itemShop) start(mappings string) (items *view.View[item], hook view.Hook[item], stop func()) {
	engine, index := s.newEngine("", mappings)
	items = view.New[item](engine, view.Config{Name: "item", Stream: "ITEMS"})
	set := func(e view.Event[product]) item { return item{view.Set(e.Body.Code)} }
	view.OnCreate(items, "created", set)
	view.OnUpdate(items, "updated", set)
	view.OnDelete(items, "deleted")
	hook = Hook(index, items, func(m view.Model[item]) product { return product{m.Data.Code.Value()} })
	items.OnChange(hook)
	return items, hook, s.run(engine)
}

func TestHooksShareBulks(t *testing.T) {
	const items = 600
	s := newItemShop(t, items)
	var bulks atomic.Int64
	s.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/_bulk") {
			bulks.Add(1)
		}
		return http.DefaultTransport.RoundTrip(r)
	})
	s.start(asKeyword)
	s.publish("updated", 1, 2, "new")
	s.publish("deleted", 2, 2, "")
	s.awaitSource("item:1", `{"code":"new"}`)
	s.awaitCount(items - 1)
	s.awaitSource("item:2", "")
	if bulks.Load() > items/3 {
		t.Errorf("%d models took %d bulks", items, bulks.Load())
	}
}

func TestLateHookPutsNothingBack(t *testing.T) {
	s := newItemShop(t, 1)
	items, hook, _ := s.start(asKeyword)
	s.awaitSource("item:0", `{"code":"0"}`)
	old, err := items.Get(t.Context(), "0")
	must(t, err)
	ctx := component.WithVersion(t.Context(), old.Version)
	for version, change := range []struct {
		typ, want string
		late      *view.Model[item]
	}{{"updated", `{"code":"new"}`, &old}, {"deleted", "", &old}, {"created", `{"code":"new"}`, nil}} {
		s.publish(change.typ, 0, version+2, "new")
		s.awaitSource("item:0", change.want)
		must(t, hook(ctx, "0", change.late))
		if got, err := s.source(t.Context(), "item:0"); got != change.want || err != nil {
			t.Errorf("once %s, a late hook left %q (%v)", change.typ, got, err)
		}
	}

	s.request(http.MethodPut, "/"+s.alias+"/_doc/item:0?version_type=external&version=4000000000000000000", `{"code":"theirs"}`)
	s.publish("updated", 0, 9, "ours")
	s.awaitSource("item:0", `{"code":"ours"}`)
}

func TestViewFillsANewIndex(t *testing.T) {
	const items = fillPage + 50
	s := newItemShop(t, items)
	s.publish("updated", 0, 2, "text")
	_, _, stop := s.start(asKeyword)
	s.awaitCount(items)
	stop()

	s.start(asInteger)
	s.awaitStatus("it lacks 1 of the documents")
	if reason := s.awaitDeadLetters(1)[0].Reason; !strings.Contains(reason, `field "code"`) {
		t.Errorf("the dead letter says: %s", reason)
	}
	s.publish("deleted", 1, 2, "")
	s.publish("updated", 2, 2, "late")
	s.awaitStatus("it lacks 2 of the documents")
	s.publish("updated", 0, 3, "0")
	s.publish("updated", 2, 3, "2")
	s.awaitServing(asInteger)
	s.awaitCount(items - 1)

	s.request(http.MethodDelete, "/"+s.layout().live.name, "")
	s.awaitCount(items - 1)
}

func TestStatusShowsThatHooksCannotWrite(t *testing.T) {
	s := newItemShop(t, 1)
	s.start(asKeyword)
	s.awaitServing(asKeyword)
	s.request(http.MethodPost, "/"+s.alias+"/_close", "")
	s.publish("updated", 0, 2, "new")
	s.awaitStatus("the index is closed")
	s.request(http.MethodPost, "/"+s.alias+"/_open", "")
	s.awaitSource("item:0", `{"code":"new"}`)
}
