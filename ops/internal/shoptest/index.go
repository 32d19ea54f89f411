package shoptest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// Index is the [ops.Store] of the sink "index". A document is words of the form
// name=value, and an empty one is deleted.
type Index struct{ jetstream.KeyValue }

// Sink implements [ops.Store].
func (Index) Sink() string { return "index" }

// Expect implements [ops.Store].
func (Index) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	return facts(messages[0].Data), nil
}

// Read implements [ops.Store].
func (x Index) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	held := make([][]ops.Fact, len(objects))
	for i, object := range objects {
		entry, err := x.Get(ctx, object.Type+"."+object.ID)
		if err == nil {
			held[i] = facts(entry.Value())
		} else if !errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil, err
		}
	}
	return held, nil
}

// List implements [ops.Store].
func (x Index) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	keys, err := x.Keys(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
		return err
	}
	var objects []ops.Object
	for _, key := range keys {
		if kind, id, _ := strings.Cut(key, "."); slices.Contains(types, kind) {
			objects = append(objects, ops.Object{Type: kind, ID: id})
		}
	}
	return page(objects)
}

func facts(document []byte) (facts []ops.Fact) {
	for word := range strings.FieldsSeq(string(document)) {
		name, value, _ := strings.Cut(word, "=")
		facts = append(facts, ops.Fact{Name: name, Value: value})
	}
	return facts
}
