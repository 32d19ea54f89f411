package main

import (
	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
)

// Order is the read model. Each item has a version of its own, so the events may come in any order.
type Order struct {
	Customer view.Field[string] `json:"customer"`
	Items    view.Map[Item]     `json:"items"`
}

// Item is a line of an order.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
}

// Total is in cents.
func (o Order) Total() (cents int) {
	for _, item := range o.Items.All() {
		cents += item.Quantity * item.Cents
	}
	return cents
}

type opened struct {
	Customer string `json:"customer"`
}

func declareOrders(engine *ratchet.Engine) *view.View[Order] {
	orders := view.New[Order](engine, view.Config{Name: "orders", Stream: "ORDERS"})
	view.OnCreate(orders, "opened", func(e view.Event[opened]) Order {
		return Order{Customer: view.Set(e.Body.Customer)}
	})
	view.OnUpdate(orders, "item-set", func(e view.Event[Item]) Order {
		return Order{Items: view.Map[Item]{e.Body.SKU: view.Set(e.Body)}}
	})
	view.OnUpdate(orders, "item-removed", func(e view.Event[Item]) Order {
		return Order{Items: view.Map[Item]{e.Body.SKU: view.Clear[Item]()}}
	})
	return orders
}
