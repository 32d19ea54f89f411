package opensearch

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/retry"
)

func put(id string, version uint64, document string) write {
	return write{id: id, version: version, document: []byte(document)}
}

func remove(id string, version uint64) write { return write{id: id, version: version, removed: true} }

func TestBadDocumentFailsAloneAndNamesOnlyItsField(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	live := c.makeLive(`{"dynamic": "strict", "properties": {"n": {"type": "integer"}, "k": {"type": "keyword"},
		"free": {"type": "object", "dynamic": true}, "o": {"properties": {"ip": {"type": "ip"}}}}}`, `{"mapping.total_fields.limit": 12}`)
	cases := []struct{ id, document, want string }{
		{"a", `{"n": 1}`, ""},
		{"b", `{"n": "secret"}`, `field "n" is not a valid integer`},
		{"c", `{"n": "secret] of type [x"}`, `field "n" is not a valid integer`},
		{"d", `{"o": {"ip": "secret"}}`, `field "o.ip" is not a valid ip`},
		{"e", `{"extra": "secret"}`, `field "extra" is not in the mapping`},
		{"f", `{"o": {"extra": "secret"}}`, `field "o.extra" is not in the mapping`},
		{"g", `{"o": "secret"}`, `field "o" must be an object`},
		{"h", `{"k": "` + strings.Repeat("secret", 6000) + `"}`, `field "k" has a term of over 32,766 bytes`},
		{"i", `{"free": {"x": [1, "secret"]}}`, `field "free.x" is both long and text`},
		{"j", `{"free": {"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "h": 1, "i": 1}}`, "the limit of 12 on total fields"},
		{"k", `{"n": secret}`, "mapper_parsing_exception"},
		{"l", `"secret"`, "must be a JSON object"},
		{"m", ``, "must be a JSON object"},
		{strings.Repeat("n", 513), `{}`, "longer than the 512 bytes"},
		{"o\"\n/ é", "{\n\"n\": 2\n}\n", ""},
	}
	writes := []write{remove(strings.Repeat("n", 513), 1), remove("absent", 1)}
	for _, test := range cases {
		writes = append(writes, put(test.id, 1, test.document))
	}
	errs := c.bulk(t.Context(), c.writer(live.name), writes)
	must(t, errors.Join(errs[:2]...))
	for i, test := range cases {
		err := errs[i+2]
		if test.want == "" {
			must(t, err)
		} else if !retry.IsPermanent(err) || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("document %.1s: got %v, want a permanent error with %q", test.id, err, test.want)
		}
	}
	sources, err := NewReader(c.client, c.alias).Get(t.Context(), []string{"a", "b", "o\"\n/ é"})
	must(t, err)
	if got := fmt.Sprintf("%s", sources); got != `[{"n": 1}  { "n": 2 }]` {
		t.Errorf("stored: %s", got)
	}
}

func TestOldVersionIsAConflict(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	writer := c.writer(c.makeLive("", "").name)
	errs := c.bulk(t.Context(), writer, []write{
		put("a", 7, `{"n":7}`), remove("b", 9), put("a", 6, `{"n":6}`), remove("a", 7), put("b", 8, `{}`),
	})
	for i, want := range []error{nil, nil, conflictError{7}, conflictError{7}, conflictError{9}} {
		if !errors.Is(errs[i], want) {
			t.Errorf("write %d: got %v, want %v", i, errs[i], want)
		}
	}
}

func TestTroubleOfTheIndexIsNoDeadLetter(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ method, path, body, want string }{
		"closed":      {http.MethodPost, "/_close", "", "the index is closed"},
		"read-only":   {http.MethodPut, "/_settings", `{"index.blocks.write": true}`, "403 cluster_block_exception"},
		"disk full":   {http.MethodPut, "/_settings", `{"index.blocks.read_only_allow_delete": true}`, "429 cluster_block_exception"},
		"no pipeline": {http.MethodPut, "/_settings", `{"index.default_pipeline": "absent"}`, "pipeline with id [absent]"},
		"deleted":     {http.MethodDelete, "", "", "the index is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			live := c.makeLive("", "")
			c.request(test.method, "/"+live.name+test.path, test.body)
			for _, w := range []write{put("a", 1, `{}`), remove("a", 2)} {
				err := c.bulk(t.Context(), c.writer(live.name), []write{w})[0]
				if w.removed && name == "no pipeline" {
					must(t, err)
				} else if err == nil || retry.IsPermanent(err) || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want a passing error with %q", err, test.want)
				}
			}
			var indexes []struct{ Index string }
			must(t, c.call(t.Context(), http.MethodGet, "/_cat/indices/"+c.alias+"*?format=json", nil, &indexes))
			if name == "deleted" && len(indexes) > 0 {
				t.Errorf("a write made %v", indexes)
			}
		})
	}
}

func TestRequestThatIsTooLargeIsSplit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	writer := c.writer(c.makeLive("", "").name)
	address, err := url.Parse(c.url)
	must(t, err)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 1000 {
			http.Error(w, "<html>too large</html>", http.StatusRequestEntityTooLarge)
			return
		}
		httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
	}))
	defer gateway.Close()

	var writes []write
	for n := range 9 {
		writes = append(writes, put(fmt.Sprint(n), 1, `{"text":"`+strings.Repeat("x", 300)+`"}`))
	}
	writes[4] = put("4", 1, `{"text":"`+strings.Repeat("x", 1000)+`"}`)
	for n, err := range (server{newClient(t, gateway.URL, nil)}).bulk(t.Context(), writer, writes) {
		stored, readErr := c.source(t.Context(), fmt.Sprint(n))
		must(t, readErr)
		if n == 4 && !errors.Is(err, errTooLarge) || n != 4 && (err != nil || stored == "") {
			t.Errorf("document %d: got %v, and %d bytes are stored", n, err, len(stored))
		}
	}
}

func TestScanPagesThroughEveryMatch(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var writes []write
	for n := range 2*scanPage + 10 {
		writes = append(writes, put(fmt.Sprint(n), 1, fmt.Sprintf(`{"n":%d,"other":1}`, n)))
	}
	must(t, errors.Join(c.bulk(t.Context(), c.writer(c.makeLive("", "").name), writes)...))
	must(t, c.refresh(t.Context()))
	found := map[string]string{}
	must(t, NewReader(c.client, c.alias).Scan(t.Context(), []byte(`{"range":{"n":{"gte":5}}}`), []string{"n"}, func(hits []Hit) error {
		for _, hit := range hits {
			found[hit.ID] = string(hit.Source)
		}
		return nil
	}))
	if len(found) != 2*scanPage+5 || found["2009"] != `{"n":2009}` {
		t.Errorf("found %d, the last as %s", len(found), found["2009"])
	}
}
