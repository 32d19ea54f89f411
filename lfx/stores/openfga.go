package stores

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// OpenFGA is the access store that fga-sync writes.
type OpenFGA struct {
	endpoint
	sink, store string
	others      map[string][]string
}

// NewOpenFGA returns a reader for what the named sink has sent to the store.
// types holds each object type that has tuples, with the relations on it that
// someone else writes and that are therefore never drift.
func NewOpenFGA(sink, address, storeID string, types map[string][]string) (*OpenFGA, error) {
	api, err := newEndpoint("OpenFGA", "OPENFGA_API_URL", address)
	if err != nil {
		return nil, err
	}
	if storeID == "" {
		return nil, errors.New("OPENFGA_STORE_ID is not set: give it the ID of the store that fga-sync writes")
	}
	api.setting += " and OPENFGA_STORE_ID"
	return &OpenFGA{api, sink, url.PathEscape(storeID), types}, nil
}

// Sink implements [ops.Store].
func (s *OpenFGA) Sink() string { return s.sink }

// Expect implements [ops.Store], with a fact for each tuple. The last message
// replaces all of the object's tuples.
func (s *OpenFGA) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	var message struct {
		Data struct {
			Public                bool
			References, Relations map[string][]string
		}
	}
	if err := json.Unmarshal(messages[len(messages)-1].Data, &message); err != nil {
		return nil, fmt.Errorf("not a message for fga-sync: %w", err)
	}
	var facts []ops.Fact
	if message.Data.Public {
		facts = append(facts, ops.Fact{Name: "viewer", Value: "user:*"})
	}
	for relation, ids := range message.Data.References {
		for _, id := range ids {
			facts = append(facts, ops.Fact{Name: relation, Value: relation + ":" + id})
		}
	}
	for relation, usernames := range message.Data.Relations {
		for _, username := range usernames {
			facts = append(facts, ops.Fact{Name: relation, Value: "user:" + username})
		}
	}
	return facts, nil
}

// Read implements [ops.Store].
func (s *OpenFGA) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	if err := s.exists(ctx); err != nil {
		return nil, err
	}
	held := make([][]ops.Fact, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, object := range objects {
		if _, ok := s.others[object.Type]; !ok || !nameable(object) {
			continue
		}
		group.Go(func() error {
			return s.tuples(ctx, &tupleKey{Object: object.String()}, func(tuples []tupleKey) error {
				for _, tuple := range tuples {
					held[i] = append(held[i], ops.Fact{Name: tuple.Relation, Value: tuple.User})
				}
				return nil
			})
		})
	}
	return held, group.Wait()
}

// exists fails for a wrong store ID, which OpenFGA reads as an empty store.
func (s *OpenFGA) exists(ctx context.Context) error {
	return s.ask(ctx, nil, &struct{}{}, "stores", s.store)
}

// nameable reports whether OpenFGA can hold tuples on the object. It refuses to
// read any other, which would stop a verification at one bad key.
func nameable(object ops.Object) bool {
	return object.ID != "" && len(object.String()) <= 256 && !strings.ContainsAny(object.ID, ":# \t\r\n\f")
}

// List implements [ops.Store]. OpenFGA cannot list by type, so this pages
// through the whole store.
func (s *OpenFGA) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	if err := s.exists(ctx); err != nil {
		return err
	}
	return s.tuples(ctx, nil, func(tuples []tupleKey) error {
		var objects []ops.Object
		for _, tuple := range tuples {
			if kind, id, _ := strings.Cut(tuple.Object, ":"); slices.Contains(types, kind) {
				objects = append(objects, ops.Object{Type: kind, ID: id})
			}
		}
		return page(objects)
	})
}

type tupleKey struct {
	Object   string `json:"object"`
	Relation string `json:"relation,omitempty"`
	User     string `json:"user,omitempty"`
}

// tuples pages through those of our tuples that match filter, or through all.
func (s *OpenFGA) tuples(ctx context.Context, filter *tupleKey, page func([]tupleKey) error) error {
	query := struct {
		Filter      *tupleKey `json:"tuple_key,omitempty"`
		Size        int       `json:"page_size"`
		Token       string    `json:"continuation_token,omitempty"`
		Consistency string    `json:"consistency"`
	}{Filter: filter, Size: 100, Consistency: "HIGHER_CONSISTENCY"} // 100 is the most that it allows
	for {
		var reply struct {
			Tuples []struct{ Key tupleKey }
			Token  string `json:"continuation_token"`
		}
		if err := s.ask(ctx, query, &reply, "stores", s.store, "read"); err != nil {
			return err
		}
		var ours []tupleKey
		for _, tuple := range reply.Tuples {
			kind, _, _ := strings.Cut(tuple.Key.Object, ":")
			if others, ok := s.others[kind]; ok && !slices.Contains(others, tuple.Key.Relation) {
				ours = append(ours, tuple.Key)
			}
		}
		if err := page(ours); err != nil || reply.Token == "" {
			return err
		}
		query.Token = reply.Token
	}
}
