package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ratchet/ratchet"
)

// shop stands in for the bank, the warehouses and the carrier. Each call is safe to repeat, as it would be
// with the order's ID for an idempotency key.
type shop struct {
	// soldOut is the order that the south warehouse cannot fill.
	soldOut string

	mu   sync.Mutex
	held map[string]map[string]bool
}

var errSoldOut = errors.New("sold out")

func (s *shop) charge(_ context.Context, c Checkout) error { return s.set(c, true, "money") }
func (s *shop) refund(_ context.Context, c Checkout) error { return s.set(c, false, "money") }

func (s *shop) reserve(_ context.Context, c Checkout, warehouse string) error {
	if c.Order == s.soldOut && warehouse == "south" {
		return ratchet.Permanent(errSoldOut)
	}
	return s.set(c, true, warehouse)
}

func (s *shop) release(_ context.Context, c Checkout) error { return s.set(c, false, warehouses...) }

func (s *shop) ship(ctx context.Context, c Checkout, payment Payment) error {
	return errors.Join(s.release(ctx, c), s.set(c, true, "parcel "+payment.Reference))
}

func (s *shop) set(c Checkout, held bool, things ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = map[string]map[string]bool{}
	}
	if s.held[c.Order] == nil {
		s.held[c.Order] = map[string]bool{}
	}
	for _, thing := range things {
		s.held[c.Order][thing] = held
	}
	maps.DeleteFunc(s.held[c.Order], func(_ string, held bool) bool { return !held })
	return nil
}

// holds returns what the shop has of an order.
func (s *shop) holds(order string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.held[order]))
}
