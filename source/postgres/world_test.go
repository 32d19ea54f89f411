package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/pgtest"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

const (
	items = `CREATE TABLE items (id int PRIMARY KEY, version int NOT NULL DEFAULT 0, body text);`
	// large is a value of 32 KB that does not compress, and so is stored apart from its row.
	large = `(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 1000))`
	// testLease is short for quick takeovers. A busy machine may end a term early, which must do no harm.
	testLease = 1500 * time.Millisecond
)

// world is a database, a NATS server, and a program that mirrors the one into the other.
type world struct {
	*testing.T
	address string
	db      *pgxpool.Pool
	nats    *ratchettest.Server
	js      jetstream.JetStream
	// declare is the program. The default mirrors the table items.
	declare func(*ratchet.Engine, *Source)
}

func newWorld(t *testing.T, schema string, options ...ratchettest.Option) *world {
	t.Parallel()
	return worldAt(t, pgtest.Database(t), schema, options...)
}

// ownWorld is for a test that holds a transaction open or changes the server, which would disturb the others.
func ownWorld(t *testing.T, schema string, settings ...string) (*world, *pgtest.Server) {
	t.Parallel()
	server := pgtest.NewServer(t, settings...)
	return worldAt(t, server.URL(), schema), server
}

func worldAt(t *testing.T, address, schema string, options ...ratchettest.Option) *world {
	db, err := pgxpool.New(t.Context(), address)
	must(t, err)
	t.Cleanup(db.Close)
	w := &world{T: t, address: address, db: db, nats: ratchettest.NewServer(t, options...)}
	w.js = w.nats.Connect()
	w.mirror("items")
	w.exec(schema)
	return w
}

func (w *world) mirror(tables ...string) {
	w.declare = func(_ *ratchet.Engine, s *Source) {
		for _, name := range tables {
			s.Table(name)
		}
	}
}

func (w *world) exec(sql string, args ...any) {
	w.Helper()
	_, err := w.db.Exec(w.Context(), sql, args...)
	must(w.T, err)
}

// until waits for a query to give true.
func (w *world) until(sql string, args ...any) {
	w.Helper()
	ratchettest.Until(w.T, sql, func() (ok bool) { return w.db.QueryRow(w.Context(), sql, args...).Scan(&ok) == nil && ok })
}

func scalar[T any](w *world, sql string, args ...any) (value T) {
	w.Helper()
	must(w.T, w.db.QueryRow(w.Context(), sql, args...).Scan(&value))
	return value
}

type instance struct {
	*ratchet.Engine
	source *Source
	proxy  *ratchettest.Proxy
	stop   func()
}

// prepare returns an instance that does not run yet.
func (w *world) prepare() *instance {
	proxy := w.nats.Proxy()
	engine, err := ratchet.New(proxy.Connect(), ratchet.Config{
		Name: "shop", Bucket: "shop", Lease: testLease, Logger: slog.New(slog.NewTextHandler(w.Output(), nil)),
	})
	must(w.T, err)
	in := &instance{Engine: engine, source: New(engine, w.address), proxy: proxy}
	w.declare(engine, in.source)
	return in
}

func (w *world) run(in *instance) *instance {
	in.stop = ratchettest.Run(w.T, in.Run)
	return in
}

func (w *world) start() *instance { return w.run(w.prepare()) }

func (in *instance) kill() {
	in.proxy.Cut()
	in.stop()
}

// operator returns the API of a process that does not run the engine.
func (w *world) operator() (*ops.API, *Source) {
	in := w.prepare()
	api := ops.New(in.Engine)
	w.Cleanup(api.Close)
	return api, in.source
}

func (w *world) act(action string) string {
	w.Helper()
	api, s := w.operator()
	said, err := api.Act(w.Context(), part, s.config.ConnConfig.Database, action, nil)
	must(w.T, err)
	return said
}

// reports waits until the source's status is as wanted.
func (w *world) reports(wanted func(ops.Activity) bool) ops.Activity {
	w.Helper()
	api, s := w.operator()
	var activity ops.Activity
	ratchettest.Eventually(w.T, func() (err error) {
		if activity, err = api.Activity(w.Context(), part, s.config.ConnConfig.Database); err == nil && !wanted(activity) {
			activity.Actions = nil
			err = fmt.Errorf("status is %+v", activity)
		}
		return err
	})
	return activity
}

func (w *world) problem(text string) ops.Activity {
	w.Helper()
	return w.reports(func(a ops.Activity) bool { return strings.Contains(a.Problem, text) })
}

// settled waits until every copy has ended, and nothing is wrong.
func (w *world) settled() {
	w.Helper()
	w.reports(func(a ops.Activity) bool { return following(a) && a.Problem == "" })
}

func following(a ops.Activity) bool {
	return strings.HasPrefix(a.Summary, "following") && a.Total == 0 && len(a.Facts) > 1
}

// rows returns the live values under a table's prefix, by ID.
func (w *world) rows(table string) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(w.Context(), 20*time.Second)
	defer cancel()
	kv, err := w.js.KeyValue(ctx, "shop")
	if err != nil {
		return nil, err
	}
	watcher, err := kv.Watch(ctx, table+".>", jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer func() { _ = watcher.Stop() }()
	rows := map[string][]byte{}
	for entry := range watcher.Updates() {
		if entry == nil {
			return rows, nil
		}
		rows[strings.TrimPrefix(entry.Key(), table+".")] = entry.Value()
	}
	return nil, ctx.Err()
}

// equals waits until the bucket holds what PostgreSQL's own to_jsonb makes of a table whose key is id.
func (w *world) equals(table string) {
	w.Helper()
	w.holds(table, "SELECT id::text, to_jsonb(t) FROM "+table+" t")
}

// holds waits until a table's rows in the bucket are the IDs and values that a query gives.
func (w *world) holds(table, sql string) {
	w.Helper()
	ratchettest.Eventually(w.T, func() error {
		want, got := map[string]map[string]any{}, map[string]map[string]any{}
		var id string
		var value []byte
		result, _ := w.db.Query(w.Context(), sql)
		_, err := pgx.ForEachRow(result, []any{&id, &value}, func() error {
			want[id] = object(value)
			return nil
		})
		rows, rowsErr := w.rows(table)
		if err = cmp.Or(err, rowsErr); err != nil {
			return err
		}
		if len(rows) != len(want) {
			return fmt.Errorf("the bucket has %d rows of %s, and the database %d", len(rows), table, len(want))
		}
		for id, value := range rows {
			if got[id] = object(value); !gocmp.Equal(want[id], got[id]) {
				return fmt.Errorf("row %s (-database +bucket): %.1000s", id, gocmp.Diff(want[id], got[id]))
			}
		}
		return nil
	})
}

func object(value []byte) (members map[string]any) {
	if err := json.Unmarshal(value, &members); err != nil {
		return map[string]any{"unreadable": string(value)}
	}
	delete(members, "@position")
	return members
}

type item struct {
	ID, Version int
	BodyVersion int `ratchet:"lenient"`
	Body        *string
}

// history is what the bucket has been given of items, as far as a watcher saw it.
type history struct {
	mu     sync.Mutex
	writes int
	// removed counts the tombstones of each key.
	removed map[string]int
}

// watch fails the test when an item's version goes back, or when check does not hold for one.
func (w *world) watch(check func(item) bool) *history {
	kv, err := w.js.CreateOrUpdateKeyValue(w.Context(), jetstream.KeyValueConfig{Bucket: "shop", History: 64})
	must(w.T, err)
	watcher, err := kv.Watch(w.Context(), "items.>", jetstream.IncludeHistory())
	must(w.T, err)
	h, done := &history{removed: map[string]int{}}, make(chan struct{})
	w.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		versions := map[string]int{}
		for {
			var entry jetstream.KeyValueEntry
			select {
			case entry = <-watcher.Updates():
			case <-w.Context().Done():
				return
			}
			if entry == nil {
				continue
			}
			h.mu.Lock()
			h.writes++
			var now item
			switch {
			case entry.Operation() != jetstream.KeyValuePut:
				h.removed[entry.Key()]++
			case ratchet.Decode(entry.Value(), &now) != nil || check != nil && !check(now):
				w.Errorf("%s was given a row that its table never had: %.200s", entry.Key(), entry.Value())
			case now.Version < versions[entry.Key()]:
				w.Errorf("%s went back from version %d to %d", entry.Key(), versions[entry.Key()], now.Version)
			default:
				versions[entry.Key()] = now.Version
			}
			h.mu.Unlock()
		}
	}()
	return h
}

func (h *history) count() (writes, removedKeys int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.writes, len(h.removed)
}

func hasBody(i item) bool { return i.Body != nil && len(*i.Body) > 1000 }

var rowWrite = ratchettest.Published("$KV.shop.items.")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sendItem(index *ratchet.Sink) func(context.Context, *ratchet.Builder, item) error {
	return func(_ context.Context, b *ratchet.Builder, i item) error {
		b.Send(index, ratchet.Message{Subject: "index." + b.ID(), Data: fmt.Append(nil, i.Version)})
		return nil
	}
}

func removeItem(index *ratchet.Sink) func(*ratchet.Builder) error {
	return func(b *ratchet.Builder) error {
		b.Send(index, ratchet.Message{Subject: "index." + b.ID()})
		return nil
	}
}

// indexed returns the version of each item in a sink, "" if it was removed.
func indexed(sink *ratchettest.Sink) map[string]string {
	versions := map[string]string{}
	for _, m := range sink.Applied() {
		versions[strings.TrimPrefix(m.Subject, "index.")] = string(m.Data)
	}
	return versions
}
