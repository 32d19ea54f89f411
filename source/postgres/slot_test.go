package postgres

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

const (
	ourSlot  = ` FROM pg_replication_slots WHERE database = current_database()`
	dropSlot = `SELECT pg_drop_replication_slot(slot_name)` + ourSlot
)

// halt stops an instance, and waits until the server has noticed.
func (w *world) halt(in *instance) {
	in.stop()
	w.until(`SELECT NOT active` + ourSlot)
}

func TestTheSlotMovesOnWhileOnlyOtherTablesChange(t *testing.T) {
	w := newWorld(t, items+`CREATE TABLE busy (n int)`)
	w.start()
	w.settled()
	w.exec(`INSERT INTO busy SELECT generate_series(1, 10000)`)
	w.until(`SELECT confirmed_flush_lsn >= $1::text::pg_lsn`+ourSlot, scalar[string](w, `SELECT pg_current_wal_lsn()::text`))
}

func TestNothingIsConfirmedThatTheBucketLacks(t *testing.T) {
	w := newWorld(t, items)
	in := w.start()
	w.settled()
	gate := in.proxy.Hold(rowWrite)
	inside := scalar[string](w, `INSERT INTO items VALUES (1) RETURNING pg_current_wal_insert_lsn()::text`)
	ratchettest.Until(t, "the row is on its way", func() bool { return gate.Caught() > 0 })
	const sender = ` FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE database = current_database()`
	w.until(`SELECT reply_time > $1::text::timestamptz + '1 s'`+sender, scalar[string](w, `SELECT now()::text`))
	if scalar[bool](w, `SELECT confirmed_flush_lsn > $1::text::pg_lsn`+ourSlot, inside) {
		t.Error("the slot has passed a row that the bucket lacks")
	}
	in.kill()
	gate.Drop()
	w.start()
	w.equals("items")
}

func TestAfterAnyGapANewCopyAlsoRemovesWhatIsGone(t *testing.T) {
	for name, gap := range map[string]string{
		"slot dropped":        dropSlot,
		"slot made again":     `SELECT pg_drop_replication_slot(slot_name), pg_create_logical_replication_slot(slot_name, 'pgoutput')` + ourSlot,
		"slot advanced":       `SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())` + ourSlot,
		"publication dropped": `DO $$ BEGIN EXECUTE 'DROP PUBLICATION ' || (SELECT pubname FROM pg_publication); END $$; UPDATE items SET version = 5`,
		"table unpublished":   `DO $$ BEGIN EXECUTE 'ALTER PUBLICATION ' || (SELECT pubname FROM pg_publication) || ' DROP TABLE items'; END $$; DELETE FROM items WHERE id = 3`,
		"deletes unpublished": `DO $$ BEGIN EXECUTE 'ALTER PUBLICATION ' || (SELECT pubname FROM pg_publication) || $s$ SET (publish = 'insert')$s$; END $$; DELETE FROM items WHERE id = 3`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, items+`INSERT INTO items SELECT generate_series(1, 300)`)
			history := w.watch(nil)
			in := w.start()
			w.settled()
			w.halt(in)
			w.exec(`DELETE FROM items WHERE id > 100; UPDATE items SET version = 1 WHERE id = 1; INSERT INTO items VALUES (1000)`)
			w.exec(gap)
			w.start()
			w.equals("items")
			w.settled()
			if _, removed := history.count(); removed > 301-scalar[int](w, `SELECT count(*) FROM items`) {
				t.Errorf("%d rows were removed, some of which are still there", removed)
			}
		})
	}
}

func TestASlotThatIsInvalidatedOrLostInAFailover(t *testing.T) {
	w, server := ownWorld(t, items+`INSERT INTO items SELECT generate_series(1, 10)`, "max_slot_wal_keep_size = 1MB")
	in := w.start()
	w.settled()
	w.halt(in)
	w.exec(`DELETE FROM items WHERE id = 1`)
	for !scalar[bool](w, `SELECT wal_status = 'lost'`+ourSlot) {
		w.exec(`UPDATE items SET version = version + 1`)
		w.exec(`SELECT pg_switch_wal()`)
		w.exec(`CHECKPOINT`)
	}
	in = w.start()
	w.equals("items")
	w.settled()

	w.halt(in)
	w.exec(`DELETE FROM items WHERE id = 2`)
	server.Promote()
	w.db.Reset()
	before, err := in.source.load(t.Context())
	must(t, err)
	in = w.start()
	w.equals("items")
	if after, err := in.source.load(t.Context()); err != nil || after.Epoch <= before.Epoch {
		t.Errorf("the source went on in a history that may differ: %v", err)
	}
}

func TestALostBucketIsFilledAgain(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items SELECT generate_series(1, 10)`)
	w.start()
	w.settled()
	stream, err := w.js.Stream(t.Context(), "KV_shop")
	must(t, err)
	must(t, stream.Purge(t.Context()))
	w.equals("items")
	must(t, w.js.DeleteKeyValue(t.Context(), "shop"))
	w.equals("items")
}

func TestAMassRemovalWaitsForAnOperator(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items SELECT generate_series(1, 4000)`)
	lose := func(in *instance, sql string) *instance {
		w.halt(in)
		w.exec(sql)
		w.exec(dropSlot)
		return w.start()
	}
	in := w.start()
	w.settled()
	in = lose(in, `DELETE FROM items WHERE id > 2000`) // not over half
	w.equals("items")

	// New rows do not make up for the lost ones, on a second copy either.
	lose(in, `DELETE FROM items WHERE id > 999; INSERT INTO items SELECT generate_series(5001, 7000)`)
	w.problem("1001 rows of table items are gone")
	w.act("copy")
	w.problem("1001 rows of table items are gone")
	w.exec(`DELETE FROM items WHERE id = 1`)
	w.awaitRows("items", 3999)
	if said := w.act("confirm"); said != "1001 rows will be removed." {
		t.Error(said)
	}
	w.equals("items")
	w.settled()
}

func TestStatusShowsTheLagAndTheWALAndOneCommandRemovesTheSlot(t *testing.T) {
	w := newWorld(t, items)
	in := w.start()
	w.settled()
	w.halt(in)
	w.exec(`INSERT INTO items SELECT n, 0, repeat('x', 1000) FROM generate_series(1, 3000) n`)
	stopped := regexp.MustCompile(`^not running, [1-9]\w*s behind, ([3-9]|\d\d+) MiB of WAL held$`)
	w.reports(func(a ops.Activity) bool { return stopped.MatchString(a.Summary) })
	w.act("remove")
	w.until(`SELECT NOT EXISTS (SELECT` + ourSlot + `) AND NOT EXISTS (SELECT FROM pg_publication)`)
	w.reports(func(a ops.Activity) bool { return a.Facts[0].Value == "none" })

	w.start()
	w.equals("items")
	w.act("remove")
	w.exec(`DELETE FROM items WHERE id = 1`)
	w.equals("items")
}

func TestItSaysWhatSQLIsMissing(t *testing.T) {
	w, server := ownWorld(t, items+`INSERT INTO items VALUES (1); ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE ROLE mirror LOGIN`, "wal_level = replica")
	address, err := url.Parse(w.address)
	must(t, err)
	address.User = url.User("mirror")
	w.address = address.String()
	in := w.start()
	for _, want := range []string{"wal_level", "REPLICATION", "CREATE PUBLICATION", "GRANT SELECT", "BYPASSRLS", "ADD TABLE"} {
		statement := regexp.MustCompile(`run:? ([^;]*` + want + `[^;]*);`).FindStringSubmatch(w.problem(want).Problem)[1]
		ratchettest.Until(t, "it is not ready", func() bool { return in.Ready() != nil })
		w.exec(statement)
		if want == "wal_level" {
			server.Crash()
			server.Start()
			w.db.Reset()
		}
	}
	w.equals("items")
	ratchettest.Eventually(t, in.Ready)
}

func TestAnotherBucketsSlotIsLeftAlone(t *testing.T) {
	w := newWorld(t, items)
	w.start()
	w.settled()
	other := worldAt(t, w.address, "")
	other.start()
	other.problem("does not write to this bucket")
}

func TestMistakesInTheDeclaration(t *testing.T) {
	js := ratchettest.NewServer(t).Connect()
	const address = "postgres://127.0.0.1:1/shop"
	for want, declare := range map[string]func(*ratchet.Engine){
		"address cannot be read": func(e *ratchet.Engine) { New(e, "postgres://me:hunter2%zz@127.0.0.1:1/shop").Table("a") },
		"only one":               func(e *ratchet.Engine) { New(e, address); New(e, address) },
		"needs a name":           func(e *ratchet.Engine) { New(e, address).Table(" ") },
		"would overlap": func(e *ratchet.Engine) {
			s := New(e, address)
			s.Table("shop")
			s.Table("shop.items")
		},
	} {
		engine, err := ratchet.New(js, ratchet.Config{Name: "shop", Bucket: "shop"})
		must(t, err)
		declare(engine)
		if said := fmt.Sprint(engine.Run(t.Context())); !strings.Contains(said, want) || strings.Contains(said, "hunter2") {
			t.Errorf("Run returned %q, want %q", said, want)
		}
	}
}
