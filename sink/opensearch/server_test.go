package opensearch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet/ratchettest"
)

// cluster is a real OpenSearch, and an alias that only one test uses.
type cluster struct {
	*testing.T
	family
	url string
}

func needed(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set, and CI must test against a real server", variable)
	}
	if value == "" {
		t.Skipf("needs OpenSearch: set %s, or run .ci/run", variable)
	}
	return value
}

func newCluster(t *testing.T) *cluster { return clusterAt(t, needed(t, "TEST_OPENSEARCH_URL")) }

func clusterAt(t *testing.T, url string) *cluster {
	c := &cluster{t, family{server{newClient(t, url, nil)}, "ratchet-test-" + strings.ToLower(rand.Text()[:8]), "shop"}, url}
	t.Cleanup(func() {
		// It fails if an instance's own delete is still on its way.
		ratchettest.Eventually(t, func() error {
			return c.call(context.Background(), http.MethodDelete, "/"+c.alias+"*?expand_wildcards=all", nil, nil)
		})
	})
	return c
}

func newClient(t *testing.T, url string, transport http.RoundTripper) *opensearchapi.Client {
	client, err := opensearchapi.NewClient(opensearchapi.Config{Client: opensearch.Config{Addresses: []string{url}, Transport: transport}})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (c *cluster) request(method, path, body string) {
	c.Helper()
	must(c.T, c.send(c.Context(), method, path, "application/json", []byte(body), nil))
}

func (c *cluster) layout() layout {
	c.Helper()
	l, err := c.observe(c.Context())
	must(c.T, err)
	return l
}

// makeLive creates an index, and gives it the alias.
func (c *cluster) makeLive(mappings, settings string) member {
	c.Helper()
	d, err := newDefinition(mappings, settings)
	must(c.T, err)
	must(c.T, c.create(c.Context(), d))
	must(c.T, c.promote(c.Context(), c.layout()))
	return c.layout().live
}

// source returns a document as it is stored, or "".
func (c *cluster) source(ctx context.Context, id string) (string, error) {
	var reply struct {
		Source json.RawMessage `json:"_source"`
	}
	err := c.call(ctx, http.MethodGet, "/"+c.alias+"/_doc/"+id, nil, &reply)
	if refusal, ok := err.(*requestError); ok && refusal.status == http.StatusNotFound && refusal.Type == "" { //nolint:errorlint // not wrapped
		return "", nil
	}
	return string(reply.Source), err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
