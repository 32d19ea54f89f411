package lfx

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/goccy/go-json"

	"github.com/ratchet/ratchet"
)

// Document is what the index holds for one object. Empty values are left out.
type Document struct {
	Data     any    // encoded as JSON; its strings must be valid UTF-8
	Name     string // to sort and find it by
	Fulltext string
	Parents  []Ref
	Tags     []Ref
}

// Ref is written as "kind:id", and left out when its ID is empty.
type Ref struct{ Kind, ID string }

type indexMessage struct {
	Action  string `json:"action"`
	Headers struct {
		Authorization string `json:"authorization"`
	} `json:"headers"`
	Data   any         `json:"data"`
	Config indexConfig `json:"indexing_config"`
}

type indexConfig struct {
	ObjectID        string   `json:"object_id"`
	AccessObject    string   `json:"access_check_object"`
	AccessRelation  string   `json:"access_check_relation"`
	HistoryObject   string   `json:"history_check_object"`
	HistoryRelation string   `json:"history_check_relation"`
	Public          *bool    `json:"public,omitempty"`
	SortName        string   `json:"sort_name,omitempty"`
	Aliases         []string `json:"name_and_aliases,omitempty"`
	Fulltext        string   `json:"fulltext,omitempty"`
	Parents         []string `json:"parent_refs,omitempty"`
	Tags            []string `json:"tags,omitempty"`
}

// Index replaces the document of b's record, which is never public. A string
// that is too long for OpenSearch is clipped, and its field's name is logged.
func (p *Platform) Index(b *ratchet.Builder, t Type, doc Document) error {
	m := newIndexMessage(t, b.ID(), "updated", doc.Data)
	if b.Created() {
		m.Action = "created"
	}
	m.Config.describe(doc)
	return send(b, p.index, "lfx.index."+t.Name, m)
}

func (p *Platform) unindex(b *ratchet.Builder, t Type) error {
	return send(b, p.index, "lfx.index."+t.Name, newIndexMessage(t, b.ID(), "deleted", b.ID()))
}

func newIndexMessage(t Type, id, action string, data any) *indexMessage {
	guard := cmp.Or(t.GuardedBy, t.Name) + ":" + id
	m := &indexMessage{Action: action, Data: data, Config: indexConfig{
		ObjectID: id, AccessObject: guard, AccessRelation: t.ReadRelation, HistoryObject: guard, HistoryRelation: "auditor",
	}}
	m.Headers.Authorization = "Bearer voting-service"
	return m
}

func (c *indexConfig) describe(doc Document) {
	c.Public = new(false)
	c.SortName, c.Fulltext = escapeTemplates(doc.Name), escapeTemplates(doc.Fulltext)
	if doc.Name != "" {
		c.Aliases = []string{c.SortName}
	}
	c.Parents, c.Tags = spell(doc.Parents), spell(doc.Tags)
}

func spell(refs []Ref) []string {
	texts := make([]string, 0, len(refs))
	for _, ref := range refs {
		if ref.ID != "" {
			texts = append(texts, ref.Kind+":"+escapeTemplates(ref.ID))
		}
	}
	return texts
}

// escapeTemplates stops the indexer from expanding {{ path }} in users' text.
func escapeTemplates(text string) string { return strings.ReplaceAll(text, "{{", `\{{`) }

func send(b *ratchet.Builder, to *ratchet.Sink, subject string, message any) error {
	data, clipped, err := encode(message)
	if err != nil {
		return ratchet.Permanent(fmt.Errorf("encoding the message to %s: %w", subject, err))
	}
	for _, field := range clipped {
		b.Warn("clipped a string that is too long for the index", "field", field)
	}
	b.Send(to, ratchet.Message{Subject: subject, Data: data})
	return nil
}

// encode does not escape HTML, which could make a message six times the size of its record.
func encode(message any) (data []byte, clipped []string, err error) {
	data, err = json.MarshalWithOption(message, json.DisableHTMLEscape(), json.DisableNormalizeUTF8())
	if err != nil || !mayNeedClipping(data) {
		return data, nil, err
	}
	return clipStrings(data)
}
