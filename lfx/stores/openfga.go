package stores

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/sink/openfga"
)

var fgaSettings = settings{"OpenFGA", "OPENFGA_API_URL and OPENFGA_STORE_ID"}

// OpenFGA is the access store that fga-sync writes.
type OpenFGA struct {
	sink   string
	reader *openfga.Reader
}

// NewOpenFGA returns a reader for what the named sink has sent to the store.
// types holds each object type that has tuples, with the relations on it that
// someone else writes and that are therefore never drift.
func NewOpenFGA(sink, address, storeID string, types map[string][]string) (*OpenFGA, error) {
	if err := checkAddress("OpenFGA", "OPENFGA_API_URL", address); err != nil {
		return nil, err
	}
	if storeID == "" {
		return nil, errors.New("OPENFGA_STORE_ID is not set: give it the ID of the store that fga-sync writes")
	}
	fga, err := client.NewSdkClient(&client.ClientConfiguration{
		ApiUrl: strings.TrimRight(address, "/"), StoreId: storeID, HTTPClient: &http.Client{Transport: newTransport()},
	})
	if err != nil {
		return nil, fgaSettings.explain(err)
	}
	var owned []openfga.Type
	for name, others := range types {
		owned = append(owned, openfga.Type{Name: name, Relations: []string{"*"}, Except: others})
	}
	return &OpenFGA{sink, openfga.NewReader(fga, owned...)}, nil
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
	held, err := s.reader.Read(ctx, objects)
	return held, fgaSettings.explain(err)
}

// List implements [ops.Store].
func (s *OpenFGA) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	return visit(fgaSettings, page, func(page func([]ops.Object) error) error { return s.reader.List(ctx, types, page) })
}
