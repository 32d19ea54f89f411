package postgres_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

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

func TestConformanceBehindPgBouncer(t *testing.T) {
	for name, set := range map[string]func(*pgx.ConnConfig){
		"pgx's defaults": func(*pgx.ConnConfig) {},
		"no caches": func(c *pgx.ConnConfig) {
			c.DefaultQueryExecMode, c.StatementCacheCapacity, c.DescriptionCacheCapacity = pgx.QueryExecModeSimpleProtocol, 0, 0
			c.RuntimeParams["DateStyle"], c.RuntimeParams["TimeZone"] = "German", "Europe/Amsterdam"
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := testdb.PgBouncer(t)
			set(config.ConnConfig)
			viewtest.Run(t, func(t *testing.T) func() storage.Store {
				_, schema := testdb.Postgres(t)
				pool, err := pgxpool.NewWithConfig(t.Context(), config)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(pool.Close)
				return func() storage.Store { return postgres.New(pool, schema+".users") }
			})
		})
	}
}

func TestMapsCanBeQueried(t *testing.T) {
	pool, schema := testdb.Postgres(t)
	testdb.StoreOrders(t, postgres.New(pool, schema+".orders"))
	for query, want := range map[string]string{
		`SELECT string_agg(id, ' ') FROM %s WHERE data @> '{"items:entries": {"data": [{"key": "mug"}]}}'`:                       "o1",
		`SELECT sum((item #>> '{data,quantity}')::int)::text FROM %s, jsonb_array_elements(data #> '{items:entries,data}') item`: "9",
	} {
		var got string
		if err := pool.QueryRow(t.Context(), fmt.Sprintf(query, schema+".orders")).Scan(&got); err != nil || got != want {
			t.Errorf("%s: got %q, %v", query, got, err)
		}
	}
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
