package openfga

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet/internal/fgaserver"
)

// model has the types note and task. Each has an owner, viewers, and guests whom someone else writes.
var model = strings.ReplaceAll(`{"schema_version": "1.1",
	"conditions": {"until": {"name": "until", "expression": "now < end", "parameters": {
		"now": {"type_name": "TYPE_NAME_INT"}, "end": {"type_name": "TYPE_NAME_INT"}, "remark": {"type_name": "TYPE_NAME_STRING"}}}},
	"type_definitions": [{"type": "user"}, {"type": "robot"}, {"type": "note", $relations}, {"type": "task", $relations},
		{"type": "group", "relations": {"member": {"this": {}}},
			"metadata": {"relations": {"member": {"directly_related_user_types": [{"type": "user"}]}}}}]}`,
	"$relations", `"relations": {"owner": {"this": {}}, "viewer": {"this": {}}, "guest": {"this": {}}},
	"metadata": {"relations": {
		"owner": {"directly_related_user_types": [{"type": "user"}]},
		"guest": {"directly_related_user_types": [{"type": "user"}]},
		"viewer": {"directly_related_user_types": [{"type": "user"}, {"type": "user", "wildcard": {}},
			{"type": "group", "relation": "member"}, {"type": "user", "condition": "until"}]}}}`)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startServer starts an OpenFGA on PostgreSQL, whose transactions and conflicts the one in memory lacks.
func startServer(t *testing.T, flags ...string) *fgaserver.Server {
	t.Helper()
	postgres := os.Getenv("TEST_POSTGRES_URL")
	if _, err := exec.LookPath(fgaserver.Command); err != nil || postgres == "" {
		const needs = "needs openfga on PATH, and TEST_POSTGRES_URL; .ci/run has both"
		if os.Getenv("CI") == "true" {
			t.Fatal(needs)
		}
		t.Skip(needs)
	}
	server, err := fgaserver.Start(postgres, flags...)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

// realStore is a new store with the model, and a client that shares no code with the sink.
type realStore struct {
	*testing.T
	fga     *client.OpenFgaClient
	url, id string
}

func newStore(t *testing.T, server *fgaserver.Server) *realStore {
	s := &realStore{T: t, url: server.URL()}
	created, err := s.connect(client.ClientConfiguration{}).CreateStore(t.Context()).Body(client.ClientCreateStoreRequest{Name: "test"}).Execute()
	must(t, err)
	s.id = created.Id
	s.fga = s.connect(client.ClientConfiguration{})
	var request client.ClientWriteAuthorizationModelRequest
	must(t, json.Unmarshal([]byte(model), &request))
	_, err = s.fga.WriteAuthorizationModel(t.Context()).Body(request).Execute()
	must(t, err)
	return s
}

func (s *realStore) connect(config client.ClientConfiguration) *client.OpenFgaClient {
	config.ApiUrl, config.StoreId = cmp.Or(config.ApiUrl, s.url), cmp.Or(config.StoreId, s.id)
	fga, err := client.NewSdkClient(&config)
	must(s.T, err)
	return fga
}

// add writes tuples behind the sink's back. Each is "relation user".
func (s *realStore) add(object string, tuples ...string) {
	s.Helper()
	for chunk := range slices.Chunk(tuples, 100) {
		var keys []sdk.TupleKey
		for _, text := range chunk {
			relation, user, _ := strings.Cut(text, " ")
			keys = append(keys, sdk.TupleKey{Object: object, Relation: relation, User: user})
		}
		_, err := s.fga.WriteTuples(s.Context()).Body(keys).Execute()
		must(s.T, err)
	}
}

// tuples returns an object's in order, as "relation user" and any condition.
func (s *realStore) tuples(ctx context.Context, object string) (tuples []string, _ error) {
	options := client.ClientReadOptions{PageSize: new(int32(100))}
	for {
		page, err := s.fga.Read(ctx).Body(client.ClientReadRequest{Object: &object}).Options(options).Execute()
		if err != nil {
			return nil, err
		}
		for _, found := range page.Tuples {
			text := found.Key.Relation + " " + found.Key.User
			if condition := found.Key.Condition; condition != nil {
				text += fmt.Sprint(" ", condition.Name, " ", condition.GetContext()["end"])
			}
			tuples = append(tuples, text)
		}
		if page.ContinuationToken == "" {
			return slices.Sorted(slices.Values(tuples)), nil
		}
		options.ContinuationToken = &page.ContinuationToken
	}
}

func (s *realStore) differs(object string, want ...string) error {
	got, err := s.tuples(s.Context(), object)
	if want = slices.Sorted(slices.Values(want)); err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("%s has %d tuples, want %d: %.300s, want %.300s", object, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
	return err
}

func (s *realStore) holds(object string, want ...string) {
	s.Helper()
	must(s.T, s.differs(object, want...))
}
