package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet/lfx/lfxtest"
)

// realStores is an index in a real OpenSearch and a store in a real OpenFGA.
type realStores struct {
	t                         *testing.T
	search, index, fga, fgaID string
}

type tuple struct {
	Object   string `json:"object"`
	Relation string `json:"relation"`
	User     string `json:"user"`
}

const (
	indexMapping = `{"settings":{"number_of_replicas":0},"mappings":{"dynamic":false,"properties":{
		"object_type":{"type":"keyword"},"object_id":{"type":"keyword"},"object_ref":{"type":"keyword"},
		"deleted_at":{"type":"date"},"data":{"type":"flat_object"}}}}`
	accessModel = `{"schema_version":"1.1","type_definitions":[{"type":"user"},{"type":"committee"},
		{"type":"project","relations":{"writer":{"this":{}}},"metadata":{"relations":{"writer":$user}}},
		{"type":"vote","relations":{"project":{"this":{}},"committee":{"this":{}},"participant":{"this":{}},
			"vote_for_participant_result_access":{"this":{}}},"metadata":{"relations":{
			"project":{"directly_related_user_types":[{"type":"project"}]},
			"committee":{"directly_related_user_types":[{"type":"committee"}]},"participant":$user,
			"vote_for_participant_result_access":{"directly_related_user_types":[{"type":"vote"}]}}}},
		{"type":"vote_response","relations":{"vote":{"this":{}},"owner":{"this":{}}},"metadata":{"relations":{
			"vote":{"directly_related_user_types":[{"type":"vote"}]},"owner":$user}}}]}`
)

func newRealStores(t *testing.T) *realStores {
	s := &realStores{t: t, search: os.Getenv("TEST_OPENSEARCH_URL"), fga: os.Getenv("TEST_OPENFGA_URL"), index: fmt.Sprint("test-", time.Now().UnixNano())}
	if s.search == "" || s.fga == "" {
		if os.Getenv("CI") == "true" {
			t.Fatal("TEST_OPENSEARCH_URL and TEST_OPENFGA_URL must be set in CI")
		}
		t.Skip("set TEST_OPENSEARCH_URL and TEST_OPENFGA_URL to run this test; .ci/run does")
	}
	s.document("PUT", "", json.RawMessage(indexMapping))
	var store struct{ ID string }
	s.call("POST", s.fga+"/stores", map[string]string{"name": s.index}, &store)
	s.fgaID = store.ID
	t.Cleanup(func() {
		s.document("DELETE", "", nil)
		s.call("DELETE", s.fga+"/stores/"+s.fgaID, nil, nil)
	})
	s.access("authorization-models", json.RawMessage(strings.ReplaceAll(accessModel, "$user", `{"directly_related_user_types":[{"type":"user"}]}`)), nil)
	return s
}

// call may run on a stand-in's goroutine, so it does not stop the test.
func (s *realStores) call(method, url string, body, reply any) {
	var data []byte
	if text, ok := body.(string); ok {
		data = []byte(text)
	} else if body != nil {
		data, _ = json.Marshal(body)
	}
	request, _ := http.NewRequest(method, url, bytes.NewReader(data))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Error(err)
		return
	}
	defer response.Body.Close()
	if data, _ = io.ReadAll(response.Body); response.StatusCode >= 300 || reply != nil && json.Unmarshal(data, reply) != nil {
		s.t.Errorf("%s %s: %s: %s", method, url, response.Status, data)
	}
}

func (s *realStores) document(method, path string, body any) {
	s.call(method, s.search+"/"+s.index+path, body, nil)
}

func (s *realStores) access(path string, body, reply any) {
	s.call("POST", s.fga+"/stores/"+s.fgaID+"/"+path, body, reply)
}

func (s *realStores) change(operation string, tuples ...tuple) {
	for chunk := range slices.Chunk(tuples, 100) {
		s.access("write", map[string]map[string][]tuple{operation: {"tuple_keys": chunk}}, nil)
	}
}

func (s *realStores) tuples(object string) (tuples []tuple) {
	var reply struct{ Tuples []struct{ Key tuple } }
	s.access("read", map[string]map[string]string{"tuple_key": {"object": object}}, &reply)
	for _, found := range reply.Tuples {
		tuples = append(tuples, found.Key)
	}
	return tuples
}

// follow writes what the stand-ins apply to the real stores, as the indexer and fga-sync would.
func (s *realStores) follow(platform *lfxtest.Platform) {
	platform.Indexer.Watch(func(object string, message lfxtest.Document, live bool) {
		kind, id, _ := strings.Cut(object, ":")
		document := map[string]any{"object_type": kind, "object_id": id, "object_ref": object, "latest": true, "deleted_at": time.Now()}
		if live {
			var data any // through float64, like the indexer's
			_ = json.Unmarshal(message.Data, &data)
			document = map[string]any{"object_type": kind, "object_ref": object, "data": data, "updated_at": time.Now(), "latest": true}
			_ = json.Unmarshal(bytes.ReplaceAll(message.Config, []byte(`\\{{`), []byte("{{")), &document)
			delete(document, "public") // left out when false
			for _, check := range []string{"access_check", "history_check"} {
				document[check+"_query"] = fmt.Sprint(document[check+"_object"], "#", document[check+"_relation"])
			}
		}
		s.document("PUT", "/_doc/"+object, document)
	})
	platform.Access.Watch(func(object string, grant lfxtest.Grant, live bool) {
		var data struct {
			Excluded []string `json:"exclude_relations"`
		}
		_ = json.Unmarshal(grant.Data, &data)
		s.change("deletes", slices.DeleteFunc(s.tuples(object), func(t tuple) bool { return live && slices.Contains(data.Excluded, t.Relation) })...)
		for _, granted := range grant.Tuples {
			s.change("writes", tuple{object, granted.Relation, granted.User})
		}
	})
}
