package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/view"
)

// story is what the customers and the bank do in dev.
type story struct {
	js       jetstream.JetStream
	workflow *inbox.Inbox[Checkout]
	orders   *view.View[Order]
}

// cart is one order's events, out of order. The create comes last, so once the order shows, it is whole.
var cart = []string{
	`"version":5,"type":"item-removed","body":{"sku":"toaster"}`,
	`"version":6,"type":"item-set","body":{"sku":"mug","quantity":6,"cents":450}`,
	`"version":4,"type":"item-set","body":{"sku":"mug","quantity":2,"cents":450}`,
	`"version":3,"type":"item-set","body":{"sku":"toaster","quantity":1,"cents":2900}`,
	`"version":2,"type":"item-set","body":{"sku":"kettle","quantity":1,"cents":3500}`,
	`"version":1,"type":"opened","body":{"customer":"Sam"}`,
}

func (s story) play(ctx context.Context) error {
	order, err := s.fill(ctx, "o1")
	if err != nil {
		return err
	}
	for sku, item := range order.Items.All() {
		fmt.Printf("o1 has %d %s\n", item.Quantity, sku)
	}
	fmt.Printf("o1 comes to %d cents\n", order.Total())

	if err := errors.Join(
		s.workflow.Add(ctx, Checkout{"o1", order.Total()}, Checkout{"o2", 900}, Checkout{"o3", 2900}, Checkout{"o4", 450}),
		s.workflow.Signal(ctx, "o1", "paid", Payment{Reference: "p1"}),
	); err != nil {
		return err
	}
	if err := errors.Join(s.report(ctx, "o1"), s.report(ctx, "o2")); err != nil {
		return err
	}
	// The customer changes their mind once the goods are reserved.
	for status := (inbox.Status{}); status.State != inbox.Awaiting && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		status, _ = s.workflow.Get(ctx, "o3")
	}
	if err := errors.Join(s.workflow.Cancel(ctx, "o3"), s.report(ctx, "o3")); err != nil {
		return err
	}
	fmt.Printf(`o4 waits a day for its payment. Send it from the console, or with
  NATS_URL=%s go run ./examples/orders events signal fulfilment:o4 paid '{"reference":"p4"}'
`, s.js.Conn().ConnectedUrl())
	return s.report(ctx, "o4")
}

func (s story) fill(ctx context.Context, id string) (Order, error) {
	for i, event := range cart {
		if _, err := s.js.Publish(ctx, "orders."+id, fmt.Appendf(nil, `{"eventId":"%s-%d","modelId":%[1]q,%[3]s}`, id, i, event)); err != nil {
			return Order{}, err
		}
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if order, err := s.orders.Get(ctx, id); err == nil {
			return order.Data, nil
		}
	}
	return Order{}, ctx.Err()
}

func (s story) report(ctx context.Context, id string) error {
	status, err := s.workflow.Await(ctx, id)
	if err == nil {
		fmt.Printf("%s is %s %s%s\n", id, status.State, status.Result, status.Reason)
	}
	return err
}
