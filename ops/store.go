package ops

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet"
)

// A Store reads what one sink has written, for [API.Verify].
type Store interface {
	// Sink returns the name that the sink was declared with.
	Sink() string
	// Expect returns what the store holds once it has applied the messages of
	// one live record. It is not called for a record that sends the sink nothing.
	Expect(messages []ratchet.Message) ([]Fact, error)
	// Read returns what the store holds now for each object, in order: no facts
	// for one that is absent or deleted.
	Read(ctx context.Context, objects []Object) ([][]Fact, error)
	// List calls page with every object of the given types that the store holds,
	// in any order, and stops at page's first error. Repeats are harmless.
	List(ctx context.Context, types []string, page func([]Object) error) error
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
