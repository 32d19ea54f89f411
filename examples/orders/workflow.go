package main

import (
	"context"
	"errors"
	"time"

	"github.com/ratchet/ratchet/inbox"
)

// Checkout is the event that starts an order's workflow.
type Checkout struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

// Payment is the bank's word that a charge has gone through.
type Payment struct {
	Reference string `json:"reference"`
}

var warehouses = []string{"north", "south", "west"}

func fulfilment(shop *shop) inbox.Config[Checkout] {
	return inbox.Config[Checkout]{
		Name: "fulfilment",
		ID:   func(c Checkout) string { return c.Order },
		Handle: func(ctx context.Context, run *inbox.Run, c Checkout) error {
			err := fulfil(ctx, run, shop, c)
			if run.Catch(err) { // sold out, not paid in time, or cancelled
				return refund(ctx, run, shop, c, err)
			}
			return err
		},
	}
}

func fulfil(ctx context.Context, run *inbox.Run, shop *shop, c Checkout) error {
	if err := run.Do("charge", func() error { return shop.charge(ctx, c) }); err != nil {
		return err
	}
	if err := inbox.Each(run, warehouses, func(run *inbox.Run, warehouse string) error {
		return run.Do("reserve "+warehouse, func() error { return shop.reserve(ctx, c, warehouse) })
	}); err != nil {
		return err
	}
	payment, err := inbox.Wait[Payment](run, "paid", 24*time.Hour)
	if err != nil {
		return err
	}
	if err := run.Do("ship", func() error { return shop.ship(ctx, c, payment) }); err != nil {
		return err
	}
	return run.SetResult("shipped")
}

// refund undoes whatever may have been done. The shop's calls do nothing for what was not.
func refund(ctx context.Context, run *inbox.Run, shop *shop, c Checkout, cause error) error {
	return errors.Join(
		run.Do("release", func() error { return shop.release(ctx, c) }),
		run.Do("refund", func() error { return shop.refund(ctx, c) }),
		run.SetResult("refunded: "+cause.Error()),
	)
}
