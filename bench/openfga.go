package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	sdk "github.com/openfga/go-sdk"
	"github.com/openfga/go-sdk/client"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/fgaserver"
	"github.com/ratchet/ratchet/sink/openfga"
)

const (
	articleModel = `{"schema_version": "1.1", "type_definitions": [{"type": "user"},
		{"type": "article", "relations": {"author": {"this": {}}, "editor": {"this": {}}}, "metadata": {"relations": {
			"author": {"directly_related_user_types": [{"type": "user"}]}, "editor": {"directly_related_user_types": [{"type": "user"}]}}}}]}`
	tuplesPerArticle = 2
	// The bare writer's requests in flight, and its tuples in each write.
	bareWriters, bareTuples = 16, 100
)

func init() { children["access"] = runAccess }

func accessCases() []comparison {
	if _, err := exec.LookPath(fgaserver.Command); err != nil || os.Getenv("TEST_POSTGRES_URL") == "" {
		log.Print("set TEST_POSTGRES_URL, and put openfga on PATH, to measure the OpenFGA sink")
		return nil
	}
	cases := []comparison{{name: "openfga: backfill, two tuples an object", run: accessBackfill}}
	if os.Getenv("TEST_OPENSEARCH_URL") != "" {
		cases = append(cases, comparison{name: "both sinks: backfill", run: bothBackfill})
	}
	return cases
}

// fgaClient keeps its connections, which Go's default client does for only two.
func fgaClient(url, storeID string) *client.OpenFgaClient {
	return must(client.NewSdkClient(&client.ClientConfiguration{
		ApiUrl: url, StoreId: storeID, HTTPClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}},
	}))
}

// runAccess is a user's program, with Go's default garbage collector settings. Its arguments are NATS's URL,
// OpenFGA's and the store's ID, and for a second sink OpenSearch's URL and an alias.
func runAccess(ctx context.Context, args []string) {
	engine := articlesEngine(args[0])
	access := openfga.New(engine, fgaClient(args[1], args[2]), openfga.Config{
		Types: []openfga.Type{{Name: "article", Relations: []string{"author", "editor"}}},
	})
	index := func(*ratchet.Builder, any) error { return nil }
	if len(args) > 3 {
		index = articlesIndex(engine, args[3], args[4]).Put
	}
	ratchet.Sync(engine, ratchet.Entity[article]{
		Name: "article", Prefix: "article.",
		Build: func(_ context.Context, b *ratchet.Builder, a article) error {
			return errors.Join(index(b, a.articleDocument),
				access.Put(b, openfga.Grant("author", "user", a.Author), openfga.Grant("editor", "user", a.Editor)))
		},
	})
	check(engine.Run(ctx))
}

// accessStore is an empty store on an OpenFGA of its own.
type accessStore struct {
	*rig
	url, id  string
	database *pgx.Conn
}

// accessStore warms the server up on another store first. PostgreSQL plans badly until it has analysed some rows.
func (r *rig) accessStore() accessStore {
	server := must(fgaserver.Start(os.Getenv("TEST_POSTGRES_URL")))
	r.onClose(func() { check(server.Close()) })
	s := accessStore{rig: r, url: server.URL(), database: must(pgx.Connect(r.ctx, server.DatabaseURL))}
	r.onClose(func() { check(s.database.Close(r.ctx)) })
	s.create()
	s.writeBare(1000)
	must(s.database.Exec(r.ctx, "ANALYZE"))
	s.create()
	return s
}

func (s *accessStore) create() {
	s.id = must(fgaClient(s.url, "").CreateStore(s.ctx).Body(client.ClientCreateStoreRequest{Name: "bench"}).Execute()).Id
	var model client.ClientWriteAuthorizationModelRequest
	check(json.Unmarshal([]byte(articleModel), &model))
	must(fgaClient(s.url, s.id).WriteAuthorizationModel(s.ctx).Body(model).Execute())
}

// objects counts the articles that have their tuples. It is slow enough to poll.
func (s accessStore) objects() (n int) {
	time.Sleep(100 * time.Millisecond)
	check(s.database.QueryRow(s.ctx, "SELECT count(*) FROM tuple WHERE store = $1", s.id).Scan(&n))
	return n / tuplesPerArticle
}

// writeBare times a writer that has its tuples ready in memory, reads each object and packs its writes.
func (s accessStore) writeBare(n int) time.Duration {
	objects := make([][]sdk.TupleKey, n)
	for i := range objects {
		a, object := nthArticle(i, 0), fmt.Sprint("article:", i)
		objects[i] = []sdk.TupleKey{
			{Object: object, Relation: "author", User: "user:" + a.Author}, {Object: object, Relation: "editor", User: "user:" + a.Editor},
		}
	}
	fga, start := fgaClient(s.url, s.id), time.Now()
	options := client.ClientReadOptions{PageSize: new(int32(100)), Consistency: new(sdk.CONSISTENCYPREFERENCE_HIGHER_CONSISTENCY)}
	var taken atomic.Int64
	var writers sync.WaitGroup
	for range bareWriters {
		writers.Go(func() {
			var pack []sdk.TupleKey
			for i := taken.Add(1); i <= int64(n); i = taken.Add(1) {
				tuples := objects[i-1]
				if held := must(fga.Read(s.ctx).Body(client.ClientReadRequest{Object: &tuples[0].Object}).Options(options).Execute()); len(held.Tuples) == 0 {
					pack = append(pack, tuples...)
				}
				if len(pack) == bareTuples {
					must(fga.WriteTuples(s.ctx).Body(pack).Execute())
					pack = nil
				}
			}
			if len(pack) > 0 {
				must(fga.WriteTuples(s.ctx).Body(pack).Execute())
			}
		})
	}
	writers.Wait()
	return time.Since(start)
}

// accessBackfill times a program from its start. Each side has a new database.
func accessBackfill(r *rig) []figure {
	n := scaled(20_000)
	bare := within(func(r *rig) time.Duration { return r.accessStore().writeBare(n) })
	p, s := r.platform(0), r.accessStore()
	p.writeArticles(n, 0)
	program := p.child("access", p.url, s.url, s.id)
	took := until("the tuples", func() bool { return p.acknowledged() && s.objects() >= n })
	return append(ratio("against a bare writer", perSecond(n, bare), perSecond(n, took)), figure{"peak memory", program.peakMiB(), "MiB"})
}

// bothBackfill gives each sink's rate from the program's start until that sink has everything.
func bothBackfill(r *rig) []figure {
	warmJVM()
	n := scaled(30_000)
	p, s, x := r.platform(0), r.accessStore(), r.searchIndex()
	p.writeArticles(n, 0)
	program := p.child("access", p.url, s.url, s.id, x.server, x.name)
	var indexed, granted time.Duration
	var polls sync.WaitGroup
	polls.Go(func() { indexed = until("the index", func() bool { return x.written() >= n }) })
	granted = until("the tuples", func() bool { return s.objects() >= n })
	polls.Wait()
	return []figure{{"OpenSearch", perSecond(n, indexed), "/s"}, {"OpenFGA", perSecond(n, granted), "/s"}, {"peak memory", program.peakMiB(), "MiB"}}
}
