package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	client "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/sink/opensearch"
)

const (
	articleMappings = `{"properties": {"title": {"type": "text"}, "body": {"type": "text"}, "author": {"type": "keyword"},
		"editor": {"type": "keyword"}, "edition": {"type": "integer"}}}`
	articleSettings = `{"number_of_replicas": 0}`
	// The bare loader's documents to a request, and its requests in flight.
	bareBulk, bareBulksAtOnce = 1000, 3
)

func init() { children["articles"] = runArticles }

func searchCases() []comparison {
	if os.Getenv("TEST_OPENSEARCH_URL") == "" {
		log.Print("set TEST_OPENSEARCH_URL to measure the OpenSearch sink")
		return nil
	}
	return []comparison{{name: "opensearch: backfill and edits, 1 KB", run: searchBackfill}}
}

// articleDocument is what is indexed of an article.
type articleDocument struct {
	Title   string `json:"title"`
	Body    string `json:"body"`
	Author  string `json:"author"`
	Editor  string `json:"editor"`
	Edition int    `json:"edition"`
}

type article struct {
	articleDocument
	Views int `json:"views"`
}

// nthArticle has about 1 KB of text. An edit changes every article's views, and one in ten's document.
func nthArticle(n, edit int) article {
	var body []byte
	for word := 0; len(body) < 880; word++ {
		body = fmt.Appendf(body, "word%d ", (n*31+word*word*17)%5000)
	}
	a := article{articleDocument{fmt.Sprint("Article number ", n), string(body), fmt.Sprint("author", n%1000), fmt.Sprint("editor", n%10), 0}, edit}
	if n%10 == 0 {
		a.Edition = edit
	}
	return a
}

func (p *platform) writeArticles(n, edit int) {
	p.write(n, func(i int) record { return record{fmt.Sprint("article.", i), must(json.Marshal(nthArticle(i, edit)))} })
}

// runArticles is a user's program, with Go's default garbage collector settings. Its arguments are NATS's URL,
// OpenSearch's and the alias.
func runArticles(ctx context.Context, args []string) {
	engine := articlesEngine(args[0])
	index := articlesIndex(engine, args[1], args[2])
	ratchet.Sync(engine, ratchet.Entity[article]{
		Name: "article", Prefix: "article.",
		Build: func(_ context.Context, b *ratchet.Builder, a article) error { return index.Put(b, a.articleDocument) },
	})
	check(engine.Run(ctx))
}

func articlesEngine(url string) *ratchet.Engine {
	return must(ratchet.New(must(jetstream.New(must(nats.Connect(url)))), ratchet.Config{Name: "articles", Bucket: sourceBucket, Consumer: consumerName, Logger: quiet}))
}

func articlesIndex(engine *ratchet.Engine, url, alias string) *opensearch.Index {
	search := must(opensearchapi.NewClient(opensearchapi.Config{Client: client.Config{Addresses: []string{url}}}))
	return opensearch.New(engine, search, opensearch.Config{Alias: alias, Mappings: articleMappings, Settings: articleSettings})
}

// searchIndex is a name on the server at TEST_OPENSEARCH_URL.
type searchIndex struct{ server, name string }

func (r *rig) searchIndex() searchIndex {
	x := searchIndex{os.Getenv("TEST_OPENSEARCH_URL"), "ratchet-bench-" + strings.ToLower(rand.Text()[:8])}
	r.onClose(func() { x.request(http.MethodDelete, "*", nil) })
	return x
}

func (x searchIndex) request(method, path string, body []byte) []byte {
	request := must(http.NewRequest(method, x.server+"/"+x.name+path, bytes.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // on the next line
	defer response.Body.Close()
	reply := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		panic(string(reply))
	}
	return reply
}

// written counts the documents that were ever written, as the server has it. It is slow enough to poll.
func (x searchIndex) written() int {
	time.Sleep(50 * time.Millisecond)
	var stats struct {
		All struct {
			Primaries struct {
				Indexing struct {
					Total int `json:"index_total"`
				}
			}
		} `json:"_all"`
	}
	check(json.Unmarshal(x.request(http.MethodGet, "*/_stats/indexing?filter_path=_all.primaries.indexing.index_total", nil), &stats))
	return stats.All.Primaries.Indexing.Total
}

// loadBare times a loader that has its requests ready in memory, and sends no versions.
func (x searchIndex) loadBare(n, edit int) time.Duration {
	bulks := make(chan []byte, n/bareBulk+1)
	for first := 0; first < n; first += bareBulk {
		var body []byte
		for i := first; i < min(first+bareBulk, n); i++ {
			body = fmt.Appendf(body, "{\"index\":{\"_id\":\"article:%d\"}}\n%s\n", i, must(json.Marshal(nthArticle(i, edit).articleDocument)))
		}
		bulks <- body
	}
	close(bulks)
	start := time.Now()
	var loaders sync.WaitGroup
	for range bareBulksAtOnce {
		loaders.Go(func() {
			for body := range bulks {
				if reply := x.request(http.MethodPost, "/_bulk?filter_path=errors", body); string(reply) != `{"errors":false}` {
					panic(string(reply))
				}
			}
		})
	}
	loaders.Wait()
	return time.Since(start)
}

// bareTimes returns how long the bare loader takes for each edit of n articles, the first being their creation.
func bareTimes(n, edits int) []time.Duration {
	return within(func(r *rig) (times []time.Duration) {
		x := r.searchIndex()
		x.request(http.MethodPut, "", []byte(`{"mappings":`+articleMappings+`,"settings":`+articleSettings+`}`))
		for edit := range edits {
			times = append(times, x.loadBare(n, edit))
		}
		return times
	})
}

var warmJVM = sync.OnceFunc(func() { bareTimes(scaled(50_000), 1) })

// searchBackfill times a program from its start, first on new articles and then on an edit of each.
func searchBackfill(r *rig) []figure {
	warmJVM()
	n := scaled(100_000)
	bare := bareTimes(n, 2)
	p, x := r.platform(0), r.searchIndex()
	run := func(edit, written int) (took time.Duration, peakMiB float64) {
		p.writeArticles(n, edit)
		program := p.child("articles", p.url, x.server, x.name)
		defer program.stop()
		return until("the index", func() bool { return x.written() >= written && p.acknowledged() }), program.peakMiB()
	}
	backfill, backfillPeak := run(0, n)
	before := x.written()
	edits, editsPeak := run(1, before+n/10)
	return slices.Concat(
		ratio("backfill, against a bare _bulk loader", perSecond(n, bare[0]), perSecond(n, backfill)),
		ratio("edits, against the loader sending them all", perSecond(n, bare[1]), perSecond(n, edits)),
		[]figure{{"documents sent for the edits", float64(x.written() - before), ""}, {"peak memory", max(backfillPeak, editsPeak), "MiB"}})
}
