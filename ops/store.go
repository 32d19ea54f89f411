package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/dependency"
)

// A Store reads what one sink has written, for [API.Verify].
type Store interface {
	// Sink returns the name that the sink was declared with.
	Sink() string
	// Expect returns what the store holds once it has applied the messages of
	// one live record. It is not called for a record that sends the sink nothing.
	Expect(messages []ratchet.Message) ([]Fact, error)
	// Read returns what the store holds now for each object, in order: no facts
	// for one that is absent or deleted. It is asked only about objects that List
	// named, or whose Build or Remove sends the sink something.
	Read(ctx context.Context, objects []Object) ([][]Fact, error)
	// List calls page with every object of the given types that the store holds,
	// in any order, and stops at page's first error. Repeats are harmless.
	List(ctx context.Context, types []string, page func([]Object) error) error
}

// A DuplicateFinder is a [Store] that can hold an object a second time, in a place that its sink never writes.
type DuplicateFinder interface {
	// Duplicates calls found with each such entry of the given types, and the name that the store knows it by.
	// It stops at found's first error.
	Duplicates(ctx context.Context, types []string, found func(object Object, name string) error) error
}

// AddStore has [API.Verify] read one of e's sinks through store. A sink's constructor calls it, as those
// of packages opensearch and openfga do, so that the program needs no code for verify.
func AddStore(e *ratchet.Engine, store Store) {
	engine := core.Of(e)
	engine.Declaring()
	added := core.Extension(engine, func(*core.Engine) *addedStores { return new(addedStores) })
	*added = append(*added, store)
}

type addedStores []Store

// storesFor returns given, and the added stores of the other sinks.
func (a *API) storesFor(given []Store) ([]Store, error) {
	stores := slices.Clone(given)
	if added := core.Extension[*addedStores](a.engine, nil); added != nil {
		for _, store := range *added {
			if !slices.ContainsFunc(given, func(s Store) bool { return s.Sink() == store.Sink() }) {
				stores = append(stores, store)
			}
		}
	}
	if len(stores) == 0 {
		return nil, errors.New("there is nothing to compare with: the program needs an ops.Store for each sink that it can read")
	}
	for _, store := range stores {
		if !slices.ContainsFunc(a.engine.Dependencies(), func(d *dependency.Dependency) bool { return d.Name == store.Sink() }) {
			return nil, fmt.Errorf("a store names the sink %q, which is not declared", store.Sink())
		}
	}
	return stores, nil
}

// An Object is a synced record as its sinks know it.
type Object struct {
	Type string `json:"type"` // the entity's name
	ID   string `json:"id"`
}

// String returns "type:id".
func (o Object) String() string { return o.Type + ":" + o.ID }

// A Fact is one comparable piece of a stored object, such as a document's field
// or an access tuple. Names may repeat, and order does not matter. A [Drift] shows
// the name and never the value. An [Explanation] uses facts for its own lines.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// compare returns the sorted names of the facts that differ, and whether the
// store holds more facts of some name than it should.
func compare(want, held []Fact) (names []string, surplus bool) {
	facts, counts := make(map[Fact]int, len(want)), make(map[string]int, len(want))
	for _, fact := range want {
		facts[fact]--
		counts[fact.Name]--
	}
	for _, fact := range held {
		facts[fact]++
		counts[fact.Name]++
	}
	for fact, balance := range facts {
		if balance != 0 {
			names = append(names, fact.Name)
			surplus = surplus || counts[fact.Name] > 0
		}
	}
	slices.Sort(names)
	return slices.Compact(names), surplus
}
