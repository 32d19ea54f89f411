package postgres_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/view/internal/testdb"
	"github.com/ratchet/ratchet/view/postgres"
	"github.com/ratchet/ratchet/view/storage"
	"github.com/ratchet/ratchet/view/viewtest"
)

func TestConformance(t *testing.T) {
	viewtest.Run(t, func(t *testing.T) func() storage.Store {
		pool, schema := testdb.Postgres(t)
		return func() storage.Store { return postgres.New(pool, schema+`.view "users"; %s $1`) }
	})
}

func user(id, email string) storage.Record {
	return storage.Record{ID: id, Meta: json.RawMessage(`{}`), Data: json.RawMessage(`{"email":{"version":9007199254740993,"data":"` + email + `"}}`)}
}

func TestOrdinarySQLAndIndexes(t *testing.T) {
	pool, schema := testdb.Postgres(t)
	table := schema + ".users"
	store := postgres.New(pool, table)
	if _, err := store.Save(t.Context(), []storage.Record{user("a.1", "a@example.com")}); err != nil {
		t.Fatal(err)
	}
	var id string
	var version int64
	err := pool.QueryRow(t.Context(), `SELECT id, (data #> '{email,version}')::bigint FROM `+table+` WHERE data #>> '{email,data}' = 'a@example.com'`).Scan(&id, &version)
	if err != nil || id != "a.1" || version != 1<<53+1 {
		t.Fatalf("got %q, %d, %v", id, version, err)
	}

	if _, err := pool.Exec(t.Context(), `CREATE UNIQUE INDEX ON `+table+` ((data #>> '{email,data}'))`); err != nil {
		t.Fatal(err)
	}
	results, err := store.Save(t.Context(), []storage.Record{user("b", "b@example.com"), user("c", "a@example.com"), user("d", "d@example.com")})
	if err != nil || results[0].Err != nil || !errors.Is(results[1].Err, storage.ErrRefused) || results[2].Err != nil {
		t.Fatalf("got %v, %v; want only the second refused", results, err)
	}
	if strings.Contains(results[1].Err.Error(), "example.com") {
		t.Errorf("the reason quotes the data: %v", results[1].Err)
	}
}

func TestDroppedTableIsCreatedAgain(t *testing.T) {
	pool, schema := testdb.Postgres(t)
	store := postgres.New(pool, schema+".users")
	if _, err := store.Load(t.Context(), []string{"a"}); err != nil {
		t.Fatal(err)
	}
	if _, err := pool.Exec(t.Context(), "DROP TABLE "+schema+".users"); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Load(t.Context(), []string{"a"}); err == nil {
		t.Error("the loss of the table went unreported")
	}
	if _, err := store.Load(t.Context(), []string{"a"}); err != nil {
		t.Error(err)
	}
}

func TestNameThatWouldBeCutShort(t *testing.T) {
	pool, schema := testdb.Postgres(t)
	_, err := postgres.New(pool, schema+"."+strings.Repeat("x", 64)).Load(t.Context(), []string{"a"})
	if err == nil || !strings.Contains(err.Error(), "63 bytes") {
		t.Errorf("got %v, want the limit named", err)
	}
}
