package lfxtest

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-faster/jx"
	"github.com/nats-io/nats.go"
)

const (
	indexerRefusal = "ERROR: error processing indexing message"
	maxTermBytes   = 32766 // OpenSearch's limit
)

// Indexer stands in for the indexer and its OpenSearch index.
type Indexer struct {
	*Service
	Store[Document]
}

// Document is an indexer message as it arrived.
type Document struct {
	Action string          `json:"action"`
	Data   json.RawMessage `json:"data"`
	Config json.RawMessage `json:"indexing_config"`
}

func (x *Indexer) handle(msg *nats.Msg) []byte {
	var in struct {
		Document
		Headers struct{ Authorization string }
	}
	var config struct {
		ID              string `json:"object_id"`
		AccessObject    string `json:"access_check_object"`
		AccessRelation  string `json:"access_check_relation"`
		HistoryObject   string `json:"history_check_object"`
		HistoryRelation string `json:"history_check_relation"`
	}
	if json.Unmarshal(msg.Data, &in) != nil || json.Unmarshal(in.Config, &config) != nil {
		return []byte(indexerRefusal)
	}
	required := []string{in.Headers.Authorization, config.ID, config.AccessObject, config.AccessRelation, config.HistoryObject, config.HistoryRelation}
	live := (in.Action == "created" || in.Action == "updated") && jx.Raw(in.Data).Type() == jx.Object
	deleted := in.Action == "deleted" && jx.Raw(in.Data).Type() == jx.String
	if slices.Contains(required, "") || live == deleted || hasLongString(msg.Data) {
		return []byte(indexerRefusal)
	}
	x.apply(strings.TrimPrefix(msg.Subject, "lfx.index.")+":"+config.ID, in.Document, live)
	return []byte("OK")
}

func hasLongString(message []byte) bool {
	if len(message) <= maxTermBytes {
		return false
	}
	for tokens := json.NewDecoder(strings.NewReader(string(message))); ; {
		token, err := tokens.Token()
		if text, _ := token.(string); err != nil || len(text) > maxTermBytes {
			return err == nil
		}
	}
}
