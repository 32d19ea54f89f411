// Package testdb gives tests a place of their own on real PostgreSQL and MongoDB servers.
package testdb

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Postgres returns a pool on TEST_POSTGRES_URL, and a new schema that is dropped when the test ends.
func Postgres(t *testing.T) (pool *pgxpool.Pool, schema string) {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), address(t, "TEST_POSTGRES_URL", "postgres://postgres@127.0.0.1:5432/postgres"))
	must(t, err)
	t.Cleanup(pool.Close)
	schema = uniqueName()
	_, err = pool.Exec(t.Context(), "CREATE SCHEMA "+schema)
	must(t, err)
	t.Cleanup(func() {
		_, err := pool.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		must(t, err)
	})
	return pool, schema
}

// PgBouncer returns the configuration of a pool on TEST_PGBOUNCER_URL, which leads to the database of
// TEST_POSTGRES_URL through PgBouncer in transaction mode.
func PgBouncer(t *testing.T) *pgxpool.Config {
	t.Helper()
	config, err := pgxpool.ParseConfig(address(t, "TEST_PGBOUNCER_URL", "postgres://postgres@127.0.0.1:6432/postgres"))
	must(t, err)
	return config
}

// Mongo returns a new database on TEST_MONGO_URL, which is dropped when the test ends.
func Mongo(t *testing.T) *mongo.Database {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(address(t, "TEST_MONGO_URL", "mongodb://127.0.0.1:27017")))
	must(t, err)
	t.Cleanup(func() { must(t, client.Disconnect(context.Background())) })
	must(t, client.Ping(t.Context(), nil))
	db := client.Database(uniqueName())
	t.Cleanup(func() { must(t, db.Drop(context.Background())) })
	return db
}

func address(t *testing.T, variable, example string) string {
	t.Helper()
	url := os.Getenv(variable)
	if url == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set, and CI must test against a real server", variable)
	}
	if url == "" {
		t.Skipf("needs a server: set %s, for example to %s, or run .ci/run", variable, example)
	}
	return url
}

func uniqueName() string { return "ratchet_test_" + strings.ToLower(rand.Text()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
