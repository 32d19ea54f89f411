package openfga

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/ops"
)

const (
	// parallelObjects is how many objects one call works on at once. OpenFGA reads one object a request.
	parallelObjects = 16
	// pageSize is the most that OpenFGA allows.
	pageSize = 100
)

// Reader reads the tuples that some types own. It is the Read and List of an [ops.Store], for a store that
// another service writes: a [Store] brings its own. A fact is a tuple's relation and its user.
type Reader struct {
	client *client.OpenFgaClient
	types  []Type
	found  atomic.Bool // the store
}

// NewReader returns a reader of the client's store. It does no I/O.
func NewReader(fga *client.OpenFgaClient, types ...Type) *Reader {
	return &Reader{client: fga, types: slices.Clone(types)}
}

// Read implements [ops.Store].
func (r *Reader) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	if err := r.findStore(ctx); err != nil {
		return nil, err
	}
	held := make([][]ops.Fact, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	for i, record := range objects {
		t, declared := r.typeOf(record.Type)
		if object, valid := t.object(record.ID); declared && valid {
			group.Go(func() error {
				tuples, err := r.owned(ctx, t, object)
				held[i] = facts(tuples)
				return err
			})
		}
	}
	return held, group.Wait()
}

// List implements [ops.Store]. OpenFGA cannot list by type, so it pages through the whole store.
func (r *Reader) List(ctx context.Context, entities []string, page func([]ops.Object) error) error {
	types := slices.DeleteFunc(slices.Clone(r.types), func(t Type) bool { return !slices.Contains(entities, t.entity()) })
	if err := r.findStore(ctx); err != nil || len(types) == 0 {
		return err
	}
	return r.scan(ctx, client.ClientReadRequest{}, func(tuples []sdk.Tuple) error {
		var objects []ops.Object
		for _, found := range tuples {
			name, id, _ := strings.Cut(found.Key.Object, ":")
			for _, t := range types {
				if t.Name == name && t.owns(found.Key.Relation) {
					objects = append(objects, ops.Object{Type: t.entity(), ID: id})
				}
			}
		}
		return page(objects)
	})
}

func (r *Reader) typeOf(entity string) (Type, bool) {
	if i := slices.IndexFunc(r.types, func(t Type) bool { return t.entity() == entity }); i >= 0 {
		return r.types[i], true
	}
	return Type{}, false
}

// findStore fails for a wrong store ID, which OpenFGA reads as an empty store: a removal would seem to be done.
// It asks for a model, which any reader may do. GetStore can need an admin.
func (r *Reader) findStore(ctx context.Context) error {
	if r.found.Load() {
		return nil
	}
	reply, err := r.client.ReadAuthorizationModels(ctx).Options(client.ClientReadAuthorizationModelsOptions{PageSize: new(int32(1))}).Execute()
	if err != nil {
		return tidy(err)
	}
	if len(reply.AuthorizationModels) == 0 {
		return errors.New("OpenFGA has no authorization model for the client's store ID: correct the ID, or write a model")
	}
	r.found.Store(true)
	return nil
}

// owned returns those of an object's tuples that t owns.
func (r *Reader) owned(ctx context.Context, t Type, object string) (tuples []tuple, err error) {
	collect := func(page []sdk.Tuple) error {
		for _, found := range page {
			if t.owns(found.Key.Relation) {
				tuples = append(tuples, tupleOf(found.Key))
			}
		}
		return nil
	}
	whole := client.ClientReadRequest{Object: &object}
	if t.ownsAll() {
		err = r.scan(ctx, whole, collect)
		return tuples, err
	}
	first, err := r.page(ctx, whole, nil)
	if err != nil {
		return nil, err
	}
	if first.ContinuationToken == "" {
		err = collect(first.Tuples)
		return tuples, err
	}
	// Someone else may have any number of tuples on a large object.
	for _, relation := range slices.Compact(slices.Sorted(slices.Values(t.Relations))) {
		if err := r.scan(ctx, client.ClientReadRequest{Object: &object, Relation: &relation}, collect); err != nil {
			return nil, err
		}
	}
	return tuples, nil
}

func (r *Reader) scan(ctx context.Context, filter client.ClientReadRequest, visit func([]sdk.Tuple) error) error {
	var token *string
	for {
		page, err := r.page(ctx, filter, token)
		if err != nil {
			return err
		}
		if err := visit(page.Tuples); err != nil || page.ContinuationToken == "" {
			return err
		}
		token = &page.ContinuationToken
	}
}

func (r *Reader) page(ctx context.Context, filter client.ClientReadRequest, token *string) (*sdk.ReadResponse, error) {
	page, err := r.client.Read(ctx).Body(filter).Options(client.ClientReadOptions{
		PageSize: new(int32(pageSize)), ContinuationToken: token,
		Consistency: new(sdk.CONSISTENCYPREFERENCE_HIGHER_CONSISTENCY), // a replica may lag
	}).Execute()
	return page, tidy(err)
}
