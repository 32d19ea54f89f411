package ratchettest

import (
	"math/rand/v2"
	"slices"
)

// Shuffle returns the events in an order that depends only on the seed. It leaves its argument alone.
func Shuffle[T any](seed uint64, events []T) []T {
	out := slices.Clone(events)
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(out), func(i, j int) { out[i], out[j] = out[j], out[i] })
	return out
}

// Duplicate returns the events in order, with about a third of them, and at least one, repeated at some later
// place, as redelivery does. The result depends only on the seed. It leaves its argument alone.
func Duplicate[T any](seed uint64, events []T) []T {
	random := rand.New(rand.NewPCG(seed, 2))
	again := make([][]T, len(events))
	for _, i := range random.Perm(len(events))[:(len(events)+2)/3] {
		after := i + random.IntN(len(events)-i)
		again[after] = append(again[after], events[i])
	}
	var out []T
	for i, event := range events {
		out = append(append(out, event), again[i]...)
	}
	return out
}
