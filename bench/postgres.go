package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	client "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/sink/opensearch"
	"github.com/ratchet/ratchet/source/postgres"
)

func init() { children["table"] = runTable }

func tableCases() []comparison {
	if os.Getenv("TEST_POSTGRES_URL") == "" || os.Getenv("TEST_OPENSEARCH_URL") == "" {
		log.Print("set TEST_POSTGRES_URL and TEST_OPENSEARCH_URL to measure the PostgreSQL source")
		return nil
	}
	return []comparison{
		{name: "postgres: a table into OpenSearch, 1 KB", run: tableToSearch},
		{name: "postgres: a million rows into OpenSearch", run: func(*rig) []figure { warmJVM(); return tableAtScale(toSearch) }, long: true},
		{name: "postgres: a million rows into the bucket alone", run: func(*rig) []figure { return tableAtScale(toBucket) }, long: true},
	}
}

// runTable is a user's program, with Go's default garbage collector settings. Its arguments are NATS's URL
// and the database's, and then OpenSearch's and the alias, if it is to go further than the bucket.
func runTable(ctx context.Context, args []string) {
	conn := must(nats.Connect(args[0]))
	defer conn.Close()
	engine := must(ratchet.New(must(jetstream.New(conn)), ratchet.Config{Name: "articles", Bucket: sourceBucket, Consumer: consumerName, Logger: quiet}))
	prefix := postgres.New(engine, args[1]).Table("articles")
	if len(args) > 2 {
		search := must(opensearchapi.NewClient(opensearchapi.Config{Client: client.Config{Addresses: args[2:3]}}))
		index := opensearch.New(engine, search, opensearch.Config{Alias: args[3], Mappings: articleMappings, Settings: articleSettings})
		ratchet.Sync(engine, ratchet.Entity[articleDocument]{
			Name: "article", Prefix: prefix,
			Build: func(_ context.Context, b *ratchet.Builder, a articleDocument) error { return index.Put(b, a) },
		})
	}
	check(engine.Run(ctx))
}

// articleTable returns a connection to a new database that has n articles, and its address.
func (r *rig) articleTable(n int) (*pgx.Conn, string) {
	address := must(url.Parse(os.Getenv("TEST_POSTGRES_URL")))
	admin, name := must(pgx.Connect(r.ctx, address.String())), "bench_"+strings.ToLower(rand.Text()[:8])
	must(admin.Exec(r.ctx, "CREATE DATABASE "+name))
	r.onClose(func() {
		until("the slot to be free", func() bool {
			_, err := admin.Exec(r.ctx, "DROP DATABASE "+name+" WITH (FORCE)")
			return err == nil
		})
		check(admin.Close(r.ctx))
	})
	address.Path = "/" + name
	db := must(pgx.Connect(r.ctx, address.String()))
	r.onClose(func() { check(db.Close(r.ctx)) })
	// A vacuum is the application's own cost, and would take a core at some random moment.
	must(db.Exec(r.ctx, `CREATE TABLE articles (id bigint PRIMARY KEY, title text, body text, author text, editor text, edition int)
		WITH (autovacuum_enabled = off)`))
	must(db.CopyFrom(r.ctx, pgx.Identifier{"articles"}, []string{"id", "title", "body", "author", "editor", "edition"},
		pgx.CopyFromSlice(n, func(i int) ([]any, error) {
			a := nthArticle(i, 0)
			return []any{i, a.Title, a.Body, a.Author, a.Editor, a.Edition}, nil
		})))
	return db, address.String()
}

// tableRun is how fast a program took a table: from its start, and from the commit of an update of every row.
type tableRun struct{ copied, updated, peakMiB float64 }

// destination returns the program's last arguments, and what tells whether an edition of all n rows has arrived.
type destination func(r *rig, js jetstream.JetStream, n int) (args []string, arrived func(edition int) bool)

func toSearch(r *rig, _ jetstream.JetStream, n int) ([]string, func(int) bool) {
	x := r.searchIndex()
	return []string{x.server, x.name}, func(edition int) bool { return x.written() >= n*(edition+1) }
}

func toBucket(r *rig, js jetstream.JetStream, n int) ([]string, func(int) bool) {
	return nil, func(edition int) bool {
		time.Sleep(20 * time.Millisecond)
		bucket, err := js.KeyValue(r.ctx, sourceBucket)
		if err != nil {
			return false
		}
		last, err := bucket.Get(r.ctx, fmt.Sprint("articles.", n-1))
		return err == nil && strings.Contains(string(last.Value()), fmt.Sprint(`"edition":`, edition))
	}
}

func takeTable(n int, to destination) tableRun {
	return within(func(r *rig) tableRun {
		db, address := r.articleTable(n)
		server := r.server()
		args, arrived := to(r, r.connect(server.URL()), n)
		program := r.child("table", append([]string{server.URL(), address}, args...)...)
		copied := until("the copy", func() bool { return arrived(0) })
		must(db.Exec(r.ctx, "UPDATE articles SET edition = 1"))
		updated := until("the update", func() bool { return arrived(1) })
		return tableRun{perSecond(n, copied), perSecond(n, updated), program.peakMiB()}
	})
}

func tableToSearch(*rig) []figure {
	warmJVM()
	n := scaled(100_000)
	bare, ours := bareTimes(n, 2), takeTable(n, toSearch)
	return slices.Concat(
		ratio("first copy, against a bare _bulk loader", perSecond(n, bare[0]), ours.copied),
		ratio("one UPDATE, against the loader overwriting them", perSecond(n, bare[1]), ours.updated),
		[]figure{{"peak memory", ours.peakMiB, "MiB"}})
}

func tableAtScale(to destination) []figure {
	small, large := takeTable(scaled(100_000), to), takeTable(scaled(1_000_000), to)
	return slices.Concat(
		ratio("first copy, against its rate on a tenth", small.copied, large.copied),
		ratio("one UPDATE, against its rate on a tenth", small.updated, large.updated),
		[]figure{{"peak memory", large.peakMiB, "MiB"}})
}
