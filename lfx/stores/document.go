package stores

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/ops"
)

// document is the fields of an indexed document, or of a message's indexing_config. They are decoded one by one,
// so that a field of the wrong type is drift, and does not end the verification.
type document map[string]json.RawMessage

var (
	// configured are copied from indexing_config.
	configured = []string{
		"object_id", "access_check_object", "access_check_relation", "history_check_object", "history_check_relation",
		"sort_name", "fulltext", "name_and_aliases", "parent_refs", "tags",
	}
	// added are the indexer's own. Search filters on them, or checks access with them.
	added = []string{"object_type", "object_ref", "latest", "access_check_query", "history_check_query", "deleted_at"}
)

// values returns a field's distinct values that are not empty. As in OpenSearch, a value and a list of it are the same.
func (d document) values(field string) []string {
	var items []json.RawMessage
	if json.Unmarshal(d[field], &items) != nil {
		items = []json.RawMessage{d[field]}
	}
	var values []string
	for _, item := range items {
		var text string
		if json.Unmarshal(item, &text) != nil {
			text = string(item)
		}
		if text != "" {
			values = append(values, text)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func (d document) text(field string) string { return strings.Join(d.values(field), ",") }

// isStub reports whether d is what a delete leaves behind.
func (d document) isStub() bool { return d.text("deleted_at") != "" && d.text("data") == "" }

func (d document) facts(fields []string) (facts []ops.Fact) {
	for _, field := range fields {
		for _, value := range d.values(field) {
			facts = append(facts, ops.Fact{Name: field, Value: value})
		}
	}
	return facts
}

// configFacts has a fact for public in any case, since the indexer leaves false out.
func (d document) configFacts() []ops.Fact {
	return append(d.facts(configured), ops.Fact{Name: "public", Value: cmp.Or(d.text("public"), "false")})
}

// addedFacts returns what the indexer adds to the document of an object with this indexing_config.
func addedFacts(objectType string, config document) []ops.Fact {
	query := func(check string) ops.Fact {
		return ops.Fact{Name: check + "_query", Value: config.text(check+"_object") + "#" + config.text(check+"_relation")}
	}
	return []ops.Fact{
		{Name: "object_type", Value: objectType},
		{Name: "object_ref", Value: objectType + ":" + config.text("object_id")},
		{Name: "latest", Value: "true"},
		query("access_check"),
		query("history_check"),
	}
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
