package openfga

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/ops"
)

// Config declares a store.
type Config struct {
	// Name is the sink's name in logs, metrics and commands. The default is "openfga".
	Name string
	// Types has one for each entity that has tuples.
	Types []Type
}

// Store is one OpenFGA store.
type Store struct{ sink *ratchet.Sink }

// New declares a sink for the client's store. The client brings the address, the authentication, the store's ID and,
// if it has one, the model's. New does no I/O, and the engine's Run returns any mistake in the declaration.
func New(e *ratchet.Engine, fga *client.OpenFgaClient, config Config) *Store {
	name, reader := cmp.Or(config.Name, "openfga"), NewReader(fga, config.Types...)
	engine := core.Of(e)
	engine.Check(func() error {
		if err := reader.check(engine.Types()); err != nil {
			return fmt.Errorf("sink %s: %w", name, err)
		}
		return nil
	})
	ops.AddStore(e, verifier{reader, name})
	return &Store{ratchet.NewBatchSink(e, name, newWriter(reader).send)}
}

// Sink returns the store's sink, to wait for with the engine's Await.
func (s *Store) Sink() *ratchet.Sink { return s.sink }

// Put states tuples of b's record. Several calls in one Build add up, and an object for which Build states none has none.
//
// It fails only for a malformed relation, user type or condition. A record with an invalid tuple becomes a dead letter
// of this sink alone: its object loses the tuples that are no longer stated, and gains none.
func (s *Store) Put(b *ratchet.Builder, tuples ...Tuples) error {
	data, err := encode(tuples)
	if err != nil {
		return ratchet.Permanent(err)
	}
	b.Send(s.sink, ratchet.Message{Data: data})
	return nil
}

func (r *Reader) check(declared []core.Type) error {
	if r.client == nil {
		return errors.New("the client is nil")
	}
	if id, err := r.client.GetStoreId(); id == "" || err != nil {
		return errors.New("the client needs a StoreId")
	}
	if err := checkTypes(r.types); err != nil {
		return err
	}
	for _, t := range r.types {
		if !slices.ContainsFunc(declared, func(d core.Type) bool { return d.Name == t.entity() && d.Kind == "entity" }) {
			return fmt.Errorf("no entity is named %q: set the Type's Entity to the name of the one that owns %s", t.entity(), t.Name)
		}
	}
	return nil
}

// verifier is the sink's [ops.Store].
type verifier struct {
	*Reader
	name string
}

func (v verifier) Sink() string { return v.name }

func (verifier) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	all, err := stated(messages)
	return facts(all.Tuples), err
}
