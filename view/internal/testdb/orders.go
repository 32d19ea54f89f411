package testdb

import (
	"fmt"
	"testing"

	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/storage"
)

// StoreOrders leaves two models with a map, for queries to find: o1 has 6 of "mug" and 1 of "tea.pot",
// and o2 has 2 of "tea.pot", its "mug" having been removed.
func StoreOrders(t *testing.T, store storage.Store) {
	t.Helper()
	type item struct {
		Quantity int `json:"quantity"`
	}
	type order struct {
		Items view.Map[item] `json:"items"`
	}
	orders := view.New[order](nil, view.Config{Name: "orders", Store: store})
	handle := func(e view.Event[map[string]int]) order {
		items := view.Map[item]{}
		for sku, quantity := range e.Body {
			items[sku] = view.Set(item{quantity})
			if quantity == 0 {
				items[sku] = view.Clear[item]()
			}
		}
		return order{items}
	}
	view.OnCreate(orders, "1", handle)
	view.OnUpdate(orders, "2", handle)
	event := func(id string, version int64, body string) view.RawEvent {
		return view.RawEvent{ID: fmt.Sprint(id, version), Type: fmt.Sprint(version), ModelID: id, Version: version, Body: []byte(body)}
	}
	must(t, orders.Apply(t.Context(),
		event("o1", 1, `{"mug":6}`), event("o1", 2, `{"tea.pot":1}`), event("o2", 1, `{"mug":1,"tea.pot":2}`), event("o2", 2, `{"mug":0}`)))
}
