package main

import (
	"crypto/rand"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	viewmongo "github.com/ratchet/ratchet/view/mongo"
	"github.com/ratchet/ratchet/view/postgres"
	"github.com/ratchet/ratchet/view/storage"
)

type userBackend struct {
	name string
	// variable holds the server's URL.
	variable       string
	baselineEvents int
	open           func(r *rig, js jetstream.JetStream, url string) userStore
}

var userBackends = []userBackend{
	{"NATS KV", "", 12_000, openKVUsers},
	{"PostgreSQL", "TEST_POSTGRES_URL", 4000, openSQLUsers},
	{"MongoDB", "TEST_MONGO_URL", 2400, openMongoUsers},
}

// userStore is an empty place for each side, with the same durability. A nil view store is the default one.
type userStore struct {
	view  storage.Store
	plain plainUsers
}

func openKVUsers(r *rig, js jetstream.JetStream, _ string) userStore {
	return userStore{plain: kvUsers{must(js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: "plain"}))}}
}

func openSQLUsers(r *rig, _ jetstream.JetStream, url string) userStore {
	config := must(pgxpool.ParseConfig(url))
	config.MaxConns = 64
	pool := must(pgxpool.NewWithConfig(r.ctx, config))
	r.onClose(pool.Close)
	schema := scratchName()
	must(pool.Exec(r.ctx, "CREATE SCHEMA "+schema))
	r.onClose(func() { must(pool.Exec(r.ctx, "DROP SCHEMA "+schema+" CASCADE")) })
	plain := sqlUsers{pool, schema + ".plain"}
	check(plain.create(r.ctx))
	warm(func() error {
		_, err := pool.Exec(r.ctx, "SELECT pg_sleep(0.2) FROM (SELECT count(*) FROM "+plain.table+") AS t")
		return err
	})
	return userStore{postgres.New(pool, schema+".users"), plain}
}

func openMongoUsers(r *rig, _ jetstream.JetStream, url string) userStore {
	client := must(mongo.Connect(options.Client().ApplyURI(url).SetWriteConcern(writeconcern.Majority())))
	r.onClose(func() { check(client.Disconnect(r.ctx)) })
	db := client.Database(scratchName())
	r.onClose(func() { check(db.Drop(r.ctx)) })
	check(db.CreateCollection(r.ctx, "users"))
	check(db.CreateCollection(r.ctx, "plain"))
	warm(func() error { return client.Ping(r.ctx, nil) })
	return userStore{viewmongo.New(db, "users"), mongoUsers{db.Collection("plain")}}
}

// warm opens a pool's connections ahead of the clock, since a baseline of many workers needs many.
func warm(call func() error) {
	var group errgroup.Group
	for range 64 {
		group.Go(call)
	}
	check(group.Wait())
}

func scratchName() string { return "ratchet_bench_" + strings.ToLower(rand.Text()) }
