package stores

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// OpenSearch is the index that the indexer writes.
type OpenSearch struct {
	endpoint
	sink, index string
}

// NewOpenSearch returns a reader for what the named sink has sent to the index,
// which defaults to "resources". The address may hold a user and a password.
func NewOpenSearch(sink, address, index string) (*OpenSearch, error) {
	api, err := newEndpoint("OpenSearch", "OPENSEARCH_URL", address)
	if err != nil {
		return nil, err
	}
	api.setting += " and OPENSEARCH_INDEX"
	return &OpenSearch{api, sink, url.PathEscape(cmp.Or(index, "resources"))}, nil
}

// Sink implements [ops.Store].
func (s *OpenSearch) Sink() string { return s.sink }

// indexing is what the indexer copies from a message's indexing_config to the
// top level of the document.
type indexing struct {
	ObjectID             string   `json:"object_id"`
	Public               bool     `json:"public"`
	AccessCheckObject    string   `json:"access_check_object"`
	AccessCheckRelation  string   `json:"access_check_relation"`
	HistoryCheckObject   string   `json:"history_check_object"`
	HistoryCheckRelation string   `json:"history_check_relation"`
	SortName             string   `json:"sort_name"`
	Fulltext             string   `json:"fulltext"`
	NameAndAliases       []string `json:"name_and_aliases"`
	ParentRefs           []string `json:"parent_refs"`
	Tags                 []string `json:"tags"`
}

func (c indexing) facts() []ops.Fact {
	var facts []ops.Fact
	add := func(name string, values ...string) {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			if value != "" {
				facts = append(facts, ops.Fact{Name: name, Value: value})
			}
		}
	}
	add("object_id", c.ObjectID)
	add("public", strconv.FormatBool(c.Public))
	add("access_check_object", c.AccessCheckObject)
	add("access_check_relation", c.AccessCheckRelation)
	add("history_check_object", c.HistoryCheckObject)
	add("history_check_relation", c.HistoryCheckRelation)
	add("sort_name", c.SortName)
	add("fulltext", c.Fulltext)
	add("name_and_aliases", c.NameAndAliases...)
	add("parent_refs", c.ParentRefs...)
	add("tags", c.Tags...)
	return facts
}

// dataFacts has a fact for each field of a document's data. It decodes and
// encodes as the indexer does, so key order and number format do not count.
func dataFacts(data json.RawMessage) []ops.Fact {
	var fields map[string]any
	if json.Unmarshal(data, &fields) != nil {
		return []ops.Fact{{Name: "data", Value: string(data)}}
	}
	facts := make([]ops.Fact, 0, len(fields))
	for name, value := range fields {
		encoded, _ := json.Marshal(value) // it was just decoded
		facts = append(facts, ops.Fact{Name: "data." + name, Value: string(encoded)})
	}
	return facts
}

// Expect implements [ops.Store]. The last message replaces the whole document.
func (s *OpenSearch) Expect(messages []ratchet.Message) ([]ops.Fact, error) {
	var message struct {
		Data   json.RawMessage `json:"data"`
		Config indexing        `json:"indexing_config"`
	}
	if err := json.Unmarshal(messages[len(messages)-1].Data, &message); err != nil {
		return nil, fmt.Errorf("not a message for the indexer: %w", err)
	}
	facts := message.Config.facts()
	for i := range facts {
		facts[i].Value = strings.ReplaceAll(facts[i].Value, `\{{`, "{{")
	}
	return append(facts, dataFacts(message.Data)...), nil
}

// Read implements [ops.Store]. It gets documents by ID, which does not wait for
// the index to refresh.
func (s *OpenSearch) Read(ctx context.Context, objects []ops.Object) ([][]ops.Fact, error) {
	ids := make([]string, len(objects))
	for i, object := range objects {
		ids[i] = object.String()
	}
	var reply struct {
		Docs []struct {
			Found  bool
			Error  *struct{ Reason string }
			Source struct {
				indexing
				Data      json.RawMessage `json:"data"`
				DeletedAt string          `json:"deleted_at"`
			} `json:"_source"`
		}
	}
	if err := s.ask(ctx, map[string][]string{"ids": ids}, &reply, s.index, "_mget"); err != nil {
		return nil, err
	}
	if len(reply.Docs) != len(ids) {
		return nil, fmt.Errorf("%s answered for %d of %d documents (check %s)", s.name, len(reply.Docs), len(ids), s.setting)
	}
	held := make([][]ops.Fact, len(ids))
	for i, doc := range reply.Docs {
		if doc.Error != nil {
			return nil, fmt.Errorf("cannot read %s (check %s): %s", s.name, s.setting, doc.Error.Reason)
		}
		if doc.Found && doc.Source.DeletedAt == "" {
			held[i] = append(doc.Source.facts(), dataFacts(doc.Source.Data)...)
		}
	}
	return held, nil
}

// List implements [ops.Store]. It leaves out the stubs of deleted documents.
func (s *OpenSearch) List(ctx context.Context, types []string, page func([]ops.Object) error) error {
	names, err := json.Marshal(types)
	if err != nil {
		return err
	}
	search := struct {
		Size   int             `json:"size"`
		Source bool            `json:"_source"`
		Total  bool            `json:"track_total_hits"`
		Query  json.RawMessage `json:"query"`
		Sort   []string        `json:"sort"`
		After  []string        `json:"search_after,omitempty"`
	}{
		Size: 1000, Sort: []string{"object_type", "object_id"},
		Query: fmt.Appendf(nil, `{"bool":{"filter":[{"terms":{"object_type":%s}},{"exists":{"field":"object_id"}}],
			"must_not":{"exists":{"field":"deleted_at"}}}}`, names),
	}
	for {
		var reply struct {
			TimedOut bool                 `json:"timed_out"`
			Shards   struct{ Failed int } `json:"_shards"`
			Hits     struct{ Hits []struct{ Sort [2]string } }
		}
		if err := s.ask(ctx, search, &reply, s.index, "_search"); err != nil {
			return err
		}
		if reply.TimedOut || reply.Shards.Failed > 0 {
			return errors.New("OpenSearch gave a partial answer: try again when its cluster is healthy")
		}
		if len(reply.Hits.Hits) == 0 {
			return nil
		}
		objects := make([]ops.Object, len(reply.Hits.Hits))
		for i, hit := range reply.Hits.Hits {
			objects[i], search.After = ops.Object{Type: hit.Sort[0], ID: hit.Sort[1]}, hit.Sort[:]
		}
		if err := page(objects); err != nil {
			return err
		}
	}
}
