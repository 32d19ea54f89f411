package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/sink/sinktest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		if strings.HasSuffix(t.Name(), "/StoreKilled") {
			url, kill := ownServer(t)
			store := testStore(clusterAt(t, url), "")
			store.Kill = kill
			return store
		}
		store := testStore(newCluster(t), "")
		store.Versioned = true
		return store
	})
}

func TestDocumentThatComesBackAfterGCDeletesIsRemovedAgain(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		if !strings.HasSuffix(t.Name(), "Removal") {
			t.SkipNow()
		}
		return testStore(newCluster(t), `{"gc_deletes": "0ms"}`)
	})
}

func testStore(c *cluster, settings string) sinktest.Store {
	type document struct {
		Value string `json:"value"`
	}
	config := Config{Alias: c.alias, Mappings: `{"properties": {"value": {"type": "keyword"}}}`, Settings: settings}
	return sinktest.Store{
		Addr: strings.TrimPrefix(c.url, "http://"), Refused: strings.Repeat("immense", 5000),
		Declare: func(e *ratchet.Engine, addr string) sinktest.Put {
			index := New(e, newClient(c.T, "http://"+addr, nil), config)
			return func(b *ratchet.Builder, value string) error { return index.Put(b, document{value}) }
		},
		Read: func(ctx context.Context, typ, id string) (string, error) {
			source, err := c.source(ctx, typ+":"+id)
			if err != nil {
				return "", err
			}
			var stored document
			err = json.Unmarshal([]byte(cmp.Or(source, "{}")), &stored)
			return stored.Value, err
		},
	}
}

// ownServer starts an OpenSearch that the test may kill.
func ownServer(t *testing.T) (url string, kill func() (restart func())) {
	command := needed(t, "TEST_OPENSEARCH_COMMAND")
	dir, err := os.MkdirTemp("", "ratchet-opensearch") // another user cannot reach t.TempDir
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	url = "http://" + listener.Addr().String()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	must(t, listener.Close())

	var process *exec.Cmd
	start := func() {
		process = exec.Command(command, dir, port)
		must(t, process.Start())
		health := server{newClient(t, url, nil)}
		for began := time.Now(); health.call(t.Context(), http.MethodGet, "/_cluster/health?wait_for_status=yellow", nil, nil) != nil; {
			if time.Since(began) > 4*time.Minute {
				t.Fatalf("OpenSearch did not start: try %s %s %s", command, dir, port)
			}
			time.Sleep(250 * time.Millisecond)
		}
	}
	kill = func() func() {
		_ = process.Process.Kill() // it may be dead already
		_ = process.Wait()
		return start
	}
	t.Cleanup(func() {
		kill()
		must(t, os.RemoveAll(dir))
	})
	start()
	return url, kill
}
