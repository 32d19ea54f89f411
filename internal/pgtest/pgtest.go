// Package pgtest gives tests databases of their own on real PostgreSQL servers.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/ratchettest"
)

// Database returns the address of a new database on TEST_POSTGRES_URL. It goes, with its slots, when the test ends.
func Database(t testing.TB) string {
	t.Helper()
	server := os.Getenv("TEST_POSTGRES_URL")
	need(t, server != "", "TEST_POSTGRES_URL, a server with wal_level = logical")
	name := "test_" + strings.ToLower(rand.Text()[:12])
	must(t, execute(server, "CREATE DATABASE "+name))
	t.Cleanup(func() {
		// It fails while a slot is in use.
		ratchettest.Eventually(t, func() error { return execute(server, "DROP DATABASE "+name+" WITH (FORCE)") })
	})
	address, err := url.Parse(server)
	must(t, err)
	address.Path = "/" + name
	return address.String()
}

func execute(address, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

func need(t testing.TB, have bool, what string) {
	t.Helper()
	if !have && os.Getenv("CI") == "true" {
		t.Fatalf("CI must test against a real server, and lacks %s", what)
	}
	if !have {
		t.Skipf("needs %s; or run .ci/run", what)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
