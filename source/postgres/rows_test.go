package postgres

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func (w *world) awaitRows(table string, count int) (rows map[string][]byte) {
	w.Helper()
	ratchettest.Eventually(w.T, func() (err error) {
		if rows, err = w.rows(table); err == nil && len(rows) != count {
			err = fmt.Errorf("the bucket has %d rows of %s, want %d", len(rows), table, count)
		}
		return err
	})
	return rows
}

func TestValuesArriveExactlyByCopyAndByStream(t *testing.T) {
	w := newWorld(t, `
		CREATE TYPE mood AS ENUM ('sad', 'so "so"');
		CREATE DOMAIN count AS bigint;
		CREATE TABLE items (id int PRIMARY KEY, price numeric, nan numeric, big bigint, counted count, ratio float8, endless float4,
			yes bool, at timestamptz, local timestamp, day date, never timestamptz, clock time, span interval, uuid uuid, raw bytea,
			doc jsonb, untouched json, tags text[], no_tags text[], grid int[], shifted int[], moods mood[], blobs bytea[],
			days timestamptz[], docs jsonb[], boxes box[], mood mood, words text, empty text, nothing text, "odd ""name" text)`)
	// None of these may show.
	database := scalar[string](w, "SELECT current_database()")
	for _, setting := range []string{"timezone = 'Asia/Kathmandu'", "datestyle = 'German'", "bytea_output = escape", "extra_float_digits = -5"} {
		w.exec("ALTER DATABASE " + database + " SET " + setting)
	}
	const insert = `INSERT INTO items VALUES ($1, 12345678901234567890.123456789012345678900, 'NaN', -9223372036854775808, 9007199254740993,
		0.1::float8 + 0.2, '-Infinity', true, '2024-02-29 23:59:59.123456+05:45', '0001-02-03 04:05:06', '2024-02-29', 'infinity', '04:05:06.7',
		'1 mon 2 days 03:00', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '\x00ff5c22', '{"n": 9007199254740993.5, "s": "", "a": [null]}', '[1,  2]',
		ARRAY['a,b', '', NULL, 'NULL', '{"\'], '{}', '{{1,2},{3,NULL}}', '[0:1]={7,8}', ARRAY['so "so"']::mood[], ARRAY['\x00'::bytea],
		'{"2024-01-01 00:00+01"}', ARRAY['{"a": "b"}'::jsonb], '{(1,1),(0,0);(2,2),(1,1)}', 'sad', E'é😀\n\t"\\ \u0001', '', NULL, 'x')`
	w.exec(insert, 1)
	w.start()
	w.settled()
	w.exec(insert, 2)

	type values struct {
		Price, NaN         string
		Big, Counted       int64
		Ratio              float64
		Endless            string
		Yes                bool
		At, Local, Day     time.Time
		Never, Clock, Span string
		UUID               string
		Raw                []byte
		Doc                map[string]any
		Untouched          []int
		Tags               []*string
		NoTags             []string
		Grid               [][]*int
		Shifted            []int
		Moods, Boxes       []string
		Blobs              [][]byte
		Days               []time.Time
		Docs               []json.RawMessage
		Mood, Words        string
		Empty, Nothing     *string
	}
	want := values{
		Price: "12345678901234567890.123456789012345678900", NaN: "NaN", Big: math.MinInt64, Counted: 9007199254740993,
		Ratio: 0.30000000000000004, Endless: "-Infinity", Yes: true,
		At: time.Date(2024, 2, 29, 18, 14, 59, 123456000, time.UTC), Local: time.Date(1, 2, 3, 4, 5, 6, 0, time.UTC),
		Day: time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), Never: "infinity", Clock: "04:05:06.7", Span: "P1M2DT3H",
		UUID: "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", Raw: []byte{0, 0xff, '\\', '"'},
		Doc: map[string]any{"n": json.Number("9007199254740993.5"), "s": "", "a": []any{nil}}, Untouched: []int{1, 2},
		Tags: []*string{new("a,b"), new(""), nil, new("NULL"), new(`{"\`)}, NoTags: []string{},
		Grid: [][]*int{{new(1), new(2)}, {new(3), nil}}, Shifted: []int{7, 8}, Moods: []string{`so "so"`},
		Boxes: []string{"(1,1),(0,0)", "(2,2),(1,1)"}, Blobs: [][]byte{{0}}, Days: []time.Time{time.Date(2023, 12, 31, 23, 0, 0, 0, time.UTC)},
		Docs: []json.RawMessage{[]byte(`{"a":"b"}`)}, Mood: "sad", Words: "é😀\n\t\"\\ \x01", Empty: new(""),
	}
	for id, value := range w.awaitRows("items", 2) {
		var got values
		must(t, ratchet.Decode(value, &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("row %s: %s", id, diff)
		}
		if object(value)[`odd "name`] != "x" {
			t.Errorf("row %s lacks the column with an odd name: %s", id, value)
		}
	}
}

func TestAnyPrimaryKeyGivesTheIDThatItsDecodedColumnsDo(t *testing.T) {
	w := newWorld(t, `
		CREATE TABLE names (name text PRIMARY KEY);
		CREATE SCHEMA "My App";
		CREATE TABLE "My App"."Pairs" (n bigint, name text, at timestamptz, day date, raw bytea, price numeric(5,2), uuid uuid, yes bool,
			PRIMARY KEY (name, n, at, day, raw, price, uuid, yes))`)
	w.mirror("names", `"My App"."Pairs"`)
	names := []string{"", "plain", "a.b", "a..b", ".", "a b", "a=20b", "*", ">", "é", "x@example.com", "it's", strings.Repeat("long", 400), strings.Repeat("long", 400) + "er"}
	for i := range 2 * firstChunk {
		names = append(names, fmt.Sprint("Name ", i))
	}
	insert := func(n int, suffix string) {
		w.exec(`INSERT INTO names SELECT name || $2 FROM unnest($1::text[]) name`, names, suffix)
		w.exec(`INSERT INTO "My App"."Pairs" SELECT $2, name, now(), now(), '\xfbff', 1.5, gen_random_uuid(), true FROM unnest($1::text[]) name`, names, n)
	}
	insert(-1, "")
	w.start()
	w.settled()
	insert(2, "/")

	for id, value := range w.awaitRows("names", 2*len(names)) {
		var r struct{ Name *string }
		if must(t, ratchet.Decode(value, &r)); id != ID(r.Name) || !store.ValidKey(id) || len(id) > maxID {
			t.Errorf("%q is stored as %s, and its ID is %s", *r.Name, id, ID(r.Name))
		}
	}
	for id, value := range w.awaitRows("My=20App.Pairs", 2*len(names)) {
		var r struct {
			N                 int64
			Name, Price, UUID string
			At, Day           time.Time
			Raw               []byte
			Yes               bool
		}
		must(t, ratchet.Decode(value, &r))
		if want := ID(r.Name, r.N, r.At, r.Day, r.Raw, r.Price, r.UUID, r.Yes); id != want || len(id) > maxID {
			t.Errorf("a row is stored as %s, and its ID is %s", id, want)
		}
	}
	w.exec(`DELETE FROM names; DELETE FROM "My App"."Pairs"`)
	w.awaitRows("names", 0)
	w.awaitRows("My=20App.Pairs", 0)
}

func TestIDOfANullIsEmpty(t *testing.T) {
	for _, key := range [][]any{{nil}, {""}, {(*int)(nil)}, {1, (*string)(nil)}, {sql.NullInt64{}}, {(*pgtype.Int8)(nil)}, {[]byte(nil)}} {
		if id := ID(key...); id != "" {
			t.Errorf("ID(%#v) = %q", key, id)
		}
	}
	if id := ID(sql.NullInt64{Int64: 7, Valid: true}, new("a.b")); id != "7.a=2eb" {
		t.Errorf("got %q", id)
	}
}

func TestColumnsThatAreLeftOutNeverReachNATS(t *testing.T) {
	w := newWorld(t, `
		CREATE TABLE items (id int PRIMARY KEY, name text, secret text);
		CREATE TABLE others (LIKE items INCLUDING ALL);
		ALTER TABLE items REPLICA IDENTITY FULL;
		INSERT INTO items VALUES (1, 'a', 'hunter2'); INSERT INTO others TABLE items`)
	w.declare = func(_ *ratchet.Engine, s *Source) {
		s.Table("items", Without("secret"))
		s.Table("others", Only("name"))
	}
	in := w.prepare()
	leaks := in.proxy.Hold(func(f ratchettest.Frame) bool { return strings.Contains(string(f.Data), "hunter2") })
	w.run(in)
	w.settled()
	w.exec(`ALTER TABLE others ADD later text DEFAULT 'hunter2';
		INSERT INTO items VALUES (2, 'b', 'hunter2'); INSERT INTO others TABLE items ON CONFLICT DO NOTHING; UPDATE items SET name = 'c'`)
	const visible = "SELECT id::text, jsonb_build_object('id', id, 'name', name) FROM "
	w.holds("items", visible+"items")
	w.holds("others", visible+"others")

	w.exec(`ALTER TABLE items RENAME secret TO password; UPDATE items SET name = 'd'`)
	w.problem(`table items has no column "secret"`)
	w.exec(`UPDATE others SET name = 'e'; DELETE FROM items WHERE id = 1`)
	w.holds("others", visible+"others")
	w.exec(`ALTER TABLE items RENAME password TO secret`)
	w.holds("items", visible+"items")
	if leaks.Caught() > 0 {
		t.Errorf("%d messages held the secret", leaks.Caught())
	}
}

func TestARowTooLargeIsADeadLetterAndTheOthersGoOn(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items VALUES (1, 0, repeat('x', 70000)), (2, 0, 'small')`, ratchettest.MaxPayload(64<<10))
	sink := ratchettest.NewSink(t, w.js.Conn(), "index.>")
	w.declare = func(e *ratchet.Engine, s *Source) {
		index := ratchet.NewRequestSink(e, "index", ratchettest.Confirm)
		ratchet.Sync(e, ratchet.Entity[item]{Name: "item", Prefix: s.Table("items"), Build: sendItem(index), Remove: removeItem(index)})
	}
	api := ops.New(w.start().Engine)
	dead := func(count int) {
		t.Helper()
		ratchettest.Eventually(t, func() error {
			letters, err := api.DeadLetters(t.Context(), ops.Query{})
			if said := fmt.Sprint(letters); err == nil && (len(letters.Items) != count || count > 0 && !strings.Contains(said, tooLargeReason)) {
				err = fmt.Errorf("the dead letters are %s", said)
			}
			return err
		})
	}
	dead(1)
	w.exec(`INSERT INTO items VALUES (3, 0, repeat('x', 70000)), (4, 0, repeat('x', 60000))`)
	dead(2)
	ratchettest.Until(t, "the other rows are sent", func() bool { return indexed(sink)["2"] == "0" && indexed(sink)["4"] == "0" })
	w.exec(`UPDATE items SET body = 'cured', version = 1 WHERE id = 1; DELETE FROM items WHERE id = 3`)
	dead(0)
	ratchettest.Until(t, "the cured row is sent", func() bool { return indexed(sink)["1"] == "1" })
}
