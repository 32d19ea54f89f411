package stores

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	opensearchgo "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/sink/opensearch"
)

var searchSettings = settings{"OpenSearch", "OPENSEARCH_URL and OPENSEARCH_INDEX"}

// OpenSearch is the index that the indexer writes.
type OpenSearch struct {
	sink   string
	reader *opensearch.Reader
}

// NewOpenSearch returns a reader for what the named sink has sent to the index,
// which defaults to "resources". The address may hold a user and a password.
func NewOpenSearch(sink, address, index string) (*OpenSearch, error) {
	if err := checkAddress("OpenSearch", "OPENSEARCH_URL", address); err != nil {
		return nil, err
	}
	client, err := opensearchapi.NewClient(opensearchapi.Config{
		Client: opensearchgo.Config{Addresses: []string{address}, Transport: newTransport()},
	})
	if err != nil {
		return nil, searchSettings.explain(err)
	}
	return &OpenSearch{sink, opensearch.NewReader(client, cmp.Or(index, "resources"))}, nil
}

// Sink implements [ops.Store].
func (s *OpenSearch) Sink() string { return s.sink }

// Expect implements [ops.Store]. The last message replaces the whole document.
func (s *OpenSearch) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	last := messages[len(messages)-1]
	var message struct {
		Data   json.RawMessage `json:"data"`
		Config document        `json:"indexing_config"`
	}
	if err := json.Unmarshal(last.Data, &message); err != nil {
		return nil, fmt.Errorf("not a message for the indexer: %w", err)
	}
	facts := message.Config.configFacts()
	for i := range facts {
		facts[i].Value = strings.ReplaceAll(facts[i].Value, `\{{`, "{{")
	}
	objectType := strings.TrimPrefix(last.Subject, "lfx.index.")
	return slices.Concat(facts, addedFacts(objectType, message.Config), dataFacts(message.Data)), nil
}

// Read implements [ops.Store]. It does not wait for the index to refresh.
func (s *OpenSearch) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	ids := make([]string, len(objects))
	for i, object := range objects {
		ids[i] = object.String()
	}
	sources, err := s.reader.Get(ctx, ids)
	if err != nil {
		return nil, searchSettings.explain(err)
	}
	held := make([][]ops.Fact, len(ids))
	for i, source := range sources {
		var d document
		if json.Unmarshal(source, &d) == nil && !d.isStub() {
			held[i] = slices.Concat(d.configFacts(), d.facts(added), dataFacts(d["data"]))
		}
	}
	return held, nil
}

// List implements [ops.Store]. It goes by a document's _id, which is what a removal reaches.
func (s *OpenSearch) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	return s.scan(ctx, types, nil, func(hits []opensearch.Hit) error {
		var objects []ops.Object
		for _, hit := range hits {
			if object, ok := objectNamed(hit.ID, types); ok {
				objects = append(objects, object)
			}
		}
		return page(objects)
	})
}

// Duplicates implements [ops.DuplicateFinder], for the documents that say that they are one of
// our objects, and have an _id that is none of ours. Search returns them, and the indexer never touches them.
func (s *OpenSearch) Duplicates(ctx context.Context, types []string, found func(ops.Object, string) error) error {
	return s.scan(ctx, types, []string{"object_type", "object_id", "object_ref"}, func(hits []opensearch.Hit) error {
		for _, hit := range hits {
			if _, listed := objectNamed(hit.ID, types); listed {
				continue
			}
			var d document
			_ = json.Unmarshal(hit.Source, &d) // without a source, the _id is all that there is to report
			object, ok := objectNamed(d.text("object_ref"), types)
			if !ok {
				object = ops.Object{Type: d.text("object_type"), ID: d.text("object_id")}
			}
			if err := found(object, hit.ID); err != nil {
				return err
			}
		}
		return nil
	})
}

func objectNamed(ref string, types []string) (ops.Object, bool) {
	objectType, id, ok := strings.Cut(ref, ":")
	return ops.Object{Type: objectType, ID: id}, ok && slices.Contains(types, objectType)
}

// scan finds the documents whose object_type or object_ref is of the types, but for the stubs of deleted ones.
func (s *OpenSearch) scan(ctx context.Context, types, fields []string, page func([]opensearch.Hit) error) error {
	var matches []string
	for _, name := range types { // an entity's name needs no escaping
		matches = append(matches, `{"term":{"object_type":"`+name+`"}}`, `{"prefix":{"object_ref":"`+name+`:"}}`)
	}
	query := fmt.Appendf(nil, `{"bool":{"should":[%s],"minimum_should_match":1,
		"must_not":{"bool":{"filter":{"exists":{"field":"deleted_at"}},"must_not":{"exists":{"field":"data"}}}}}}`, strings.Join(matches, ","))
	return visit(searchSettings, page, func(page func([]opensearch.Hit) error) error { return s.reader.Scan(ctx, query, fields, page) })
}
