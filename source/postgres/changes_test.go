package postgres

import (
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestAnUpdateKeepsTheLargeValuesThatItLeavesOut(t *testing.T) {
	for _, identity := range []string{"DEFAULT", "FULL"} {
		t.Run(identity, func(t *testing.T) {
			w := newWorld(t, items+`ALTER TABLE items REPLICA IDENTITY `+identity+`; INSERT INTO items VALUES (1, 0, `+large+`)`)
			w.watch(hasBody)
			w.start()
			w.settled()
			w.exec(`UPDATE items SET version = 1`)
			w.equals("items")
			w.exec(`INSERT INTO items VALUES (2, 0, ` + large + `); UPDATE items SET version = 2`)
			w.equals("items")
			w.exec(`UPDATE items SET id = id + 10; UPDATE items SET version = 3`)
			w.equals("items")
		})
	}
}

func TestUpdatesOfLargeRowsThatAreNotCopiedYet(t *testing.T) {
	// There are more of them than can be listed for reading again.
	w := newWorld(t, items+`ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
		INSERT INTO items SELECT n, 0, repeat('x', 2500) FROM generate_series(1, 1200) n`, ratchettest.MaxPayload(64<<10))
	w.watch(hasBody)
	in := w.prepare()
	gate := in.proxy.Hold(rowWrite)
	w.run(in)
	ratchettest.Until(t, "the copy has begun", func() bool { return gate.Caught() > 0 })
	w.exec(`UPDATE items SET version = 1; UPDATE items SET version = 2 WHERE id % 100 = 0`)
	gate.Release()
	w.equals("items")
	w.settled()
}

func TestALargeKeyThatAnUpdateLeavesOut(t *testing.T) {
	w := newWorld(t, `CREATE TABLE items (id text PRIMARY KEY, version int); ALTER TABLE items ALTER id SET STORAGE EXTERNAL`)
	w.start()
	w.settled()
	id := strings.Repeat("k", 2200)
	w.exec(`INSERT INTO items VALUES ($1, 0)`, id)
	w.exec(`UPDATE items SET version = 1`)
	w.holds("items", "SELECT '"+ID(id)+"', to_jsonb(items) FROM items")
}

func TestAnUpdateOfThePrimaryKeyRemovesTheOldRow(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items VALUES (1, 0, 'a'), (2, 0, 'b'), (3, 0, 'c')`)
	w.start()
	w.settled()
	w.exec(`UPDATE items SET id = 4 WHERE id = 1; UPDATE items SET id = 1 WHERE id = 2; UPDATE items SET id = 2 WHERE id = 4; UPDATE items SET id = 5 WHERE id = 3`)
	w.equals("items")
}

func TestTruncateRemovesEveryRowAtOnce(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items SELECT generate_series(1, 1500)`)
	w.start()
	w.settled()
	w.exec(`INSERT INTO items VALUES (2000); TRUNCATE items; INSERT INTO items VALUES (1, 1), (3000, 1)`)
	w.equals("items")
	w.settled()
}

func TestATruncateDuringACopyBringsNoRowBack(t *testing.T) {
	w, _ := ownWorld(t, items+`INSERT INTO items SELECT generate_series(1, 3000)`)
	history := w.watch(nil)
	// A watermark waits for this lock, so that the truncate comes between a chunk's query and its watermark.
	w.exec(`CREATE FUNCTION pg_logical_emit_message(bool, text, text) RETURNS pg_lsn LANGUAGE sql AS
		'SELECT pg_advisory_xact_lock_shared(1); SELECT pg_catalog.pg_logical_emit_message($1, $2, $3)'`)
	w.address += "?search_path=public,pg_catalog"
	in := w.prepare()
	gate := in.proxy.Hold(rowWrite)
	w.run(in)
	ratchettest.Until(t, "the copy has begun", func() bool { return gate.Caught() > 0 })
	tx, err := w.db.Begin(t.Context())
	must(t, err)
	_, err = tx.Exec(t.Context(), `SELECT pg_advisory_xact_lock(1)`)
	must(t, err)
	gate.Release()
	w.until(`SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)`)
	_, err = tx.Exec(t.Context(), `TRUNCATE items`)
	must(t, err)
	must(t, tx.Commit(t.Context()))
	w.equals("items")
	w.settled()
	if _, removed := history.count(); removed > firstChunk {
		t.Errorf("%d rows were removed, but only %d were copied before the truncate", removed, firstChunk)
	}
}

func TestMigrationsThatChangeRowsWithNothingInTheStream(t *testing.T) {
	w := newWorld(t, items+`CREATE TYPE mood AS ENUM ('sad'); INSERT INTO items VALUES (1, 1, 'a'), (2, 2, 'b')`)
	w.start()
	for _, migration := range []string{
		`ALTER TABLE items ADD mood mood DEFAULT 'sad'`,
		`ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`,
		`ALTER TABLE items ALTER version TYPE text`,
		`ALTER TABLE items ALTER body TYPE text USING upper(body)`,
		`ALTER TABLE items RENAME body TO words`,
		`ALTER TABLE items DROP mood`,
		`CREATE TABLE next (LIKE items INCLUDING ALL); INSERT INTO next VALUES (2, 'x'), (3, 'y'); DROP TABLE items; ALTER TABLE next RENAME TO items`,
	} {
		w.settled()
		w.exec(migration)
		w.equals("items")
	}
	w.exec(`ALTER TABLE items DROP CONSTRAINT next_pkey, ADD PRIMARY KEY (version, id); INSERT INTO items VALUES (2, 'z')`)
	w.holds("items", `SELECT version || '.' || id, to_jsonb(items) FROM items`)
}

func TestPartitions(t *testing.T) {
	w := newWorld(t, `
		CREATE TABLE items (id int PRIMARY KEY, version int, body text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
		CREATE TABLE middle PARTITION OF items FOR VALUES FROM (10) TO (20);
		CREATE TABLE high (body text, version int, id int PRIMARY KEY);
		INSERT INTO items VALUES (1, 0, 'a'), (2, 0, `+large+`), (11, 0, 'c'); INSERT INTO high VALUES ('d', 0, 21)`)
	w.start()
	for _, statement := range []string{
		`UPDATE items SET id = 12 WHERE id = 2`,
		`ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (20) TO (30)`,
		`UPDATE items SET version = 1`,
		`TRUNCATE middle`,
		`ALTER TABLE items DETACH PARTITION low`,
		`TRUNCATE items`,
	} {
		w.settled()
		w.exec(statement)
		w.equals("items")
	}
}

func TestATableWithNoReplicaIdentityIsNotPublished(t *testing.T) {
	w := newWorld(t, items+`
		CREATE TABLE keyless (id int NOT NULL); INSERT INTO keyless VALUES (1);
		CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING; INSERT INTO nothing VALUES (1);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); INSERT INTO deferred VALUES (1);
		CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		ALTER TABLE part REPLICA IDENTITY NOTHING; INSERT INTO parted VALUES (1)`)
	w.mirror("items", "keyless", "nothing", "deferred", "parted", "missing")
	in := w.start()
	for _, cure := range []string{
		"ALTER TABLE public.keyless ADD PRIMARY KEY", "ALTER TABLE public.nothing REPLICA IDENTITY FULL", "NOT DEFERRABLE",
		"ALTER TABLE public.part REPLICA IDENTITY FULL", "table missing does not exist",
	} {
		w.problem(cure)
		ratchettest.Until(t, "readiness says "+cure, func() bool { return in.Ready() != nil && strings.Contains(in.Ready().Error(), cure) })
	}
	w.exec(`UPDATE keyless SET id = 2; UPDATE nothing SET id = 2; UPDATE deferred SET id = 2; UPDATE parted SET id = 2; INSERT INTO items VALUES (1)`)
	w.equals("items")

	w.exec(`ALTER TABLE keyless ADD PRIMARY KEY (id); ALTER TABLE nothing REPLICA IDENTITY FULL`)
	w.equals("keyless")
	w.equals("nothing")

	// A table that loses its identity is taken out again.
	w.exec(`ALTER TABLE items DROP CONSTRAINT items_pkey`)
	w.problem("table items has no primary key")
	w.exec(`UPDATE items SET id = 2`)
	w.exec(`ALTER TABLE items ADD PRIMARY KEY (id)`)
	w.equals("items")
}

func TestAFieldWithNoColumnHoldsItsTable(t *testing.T) {
	type row struct {
		ID       int
		SellerID int
		Text     string `json:"body"`
		Later    string `ratchet:"lenient"`
		Own      string `ratchet:"-"`
	}
	w := newWorld(t, items+`INSERT INTO items VALUES (1)`)
	w.declare = func(e *ratchet.Engine, s *Source) {
		ratchet.SyncParent(e, ratchet.Entity[row]{Name: "item", Prefix: s.Table("items")}, ratchet.ShareAll[row]())
	}
	w.start()
	w.problem("table items has no column for SellerID of entity item: name one of id, version, body,")
	w.exec(`ALTER TABLE items ADD seller_id int`)
	w.equals("items")
	w.exec(`ALTER TABLE items RENAME body TO title`)
	w.problem("table items has no column for body of entity item")
}

func TestGeneratedColumnsAreMirroredOrRefused(t *testing.T) {
	w := newWorld(t, `CREATE TABLE items (id int PRIMARY KEY, version int, twice int GENERATED ALWAYS AS (2 * version) STORED);
		ALTER TABLE items REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, 1)`)
	in := w.start()
	if scalar[int](w, `SELECT current_setting('server_version_num')::int`) < 180000 {
		w.problem(`postgres.Without("twice")`)
		return
	}
	w.settled()
	w.exec(`UPDATE items SET version = 2`)
	w.equals("items")
	w.exec(`ALTER TABLE items ADD thrice int GENERATED ALWAYS AS (3 * version) VIRTUAL`)
	w.problem(`postgres.Without("thrice")`)
	in.stop()
	w.declare = func(_ *ratchet.Engine, s *Source) { s.Table("items", Without("thrice")) }
	w.start()
	w.problem("REPLICA IDENTITY DEFAULT")
	w.exec(`UPDATE items SET version = 3`)
	w.exec(`ALTER TABLE items REPLICA IDENTITY DEFAULT`)
	w.holds("items", `SELECT id::text, to_jsonb(items) - 'thrice' FROM items`)
}

func TestADeployAddsAndDropsTables(t *testing.T) {
	w := newWorld(t, items+`CREATE TABLE others (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2); INSERT INTO others VALUES (1)`)
	old := w.start()
	w.settled()
	w.mirror("others")
	next := w.start()
	old.stop()
	w.equals("others")
	w.until(`SELECT array_agg(tablename::text) = '{others}' FROM pg_publication_tables`)
	w.exec(`DELETE FROM items WHERE id = 1`)

	w.mirror("items", "others")
	w.start()
	next.stop()
	w.equals("items")
	w.reports(func(a ops.Activity) bool { return len(a.Facts) == 3 && a.Total == 0 })
}
