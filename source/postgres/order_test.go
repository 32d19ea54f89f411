package postgres

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestAFirstCopyGoesOnWhereItStopped(t *testing.T) {
	const rows = 10000
	w := newWorld(t, items+fmt.Sprintf(`INSERT INTO items SELECT generate_series(1, %d)`, rows))
	history := w.watch(nil)
	for i := range 2 {
		in := w.prepare()
		cut := in.proxy.CutAfter(rows*4/10, rowWrite)
		w.run(in)
		<-cut
		in.stop()
		w.exec(`UPDATE items SET version = version + 1 WHERE id % 500 = 0`)
		w.exec(`DELETE FROM items WHERE id % 1000 = $1`, i+1)
	}
	w.start()
	w.equals("items")
	if writes, _ := history.count(); writes > rows+2*batchRows+100 {
		t.Errorf("%d writes for %d rows: the copy began again", writes, rows)
	}
}

func TestAnInstanceThatThawsWritesNoOldRow(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items VALUES (1), (2)`)
	w.watch(nil)
	frozen := w.start()
	w.settled()
	gate := frozen.proxy.Hold(rowWrite)
	w.exec(`UPDATE items SET version = 1; INSERT INTO items VALUES (3, 1)`)
	ratchettest.Until(t, "a write is held", func() bool { return gate.Caught() > 0 })
	frozen.proxy.Freeze()
	next := w.start()
	w.exec(`UPDATE items SET version = 2; DELETE FROM items WHERE id > 1`)
	w.equals("items")
	frozen.proxy.Restore()
	gate.Release()
	next.stop()
	w.exec(`INSERT INTO items VALUES (4)`)
	w.equals("items")
}

func TestALateWriteOfARowThatWentWithTheSlotIsRemoved(t *testing.T) {
	w := newWorld(t, items)
	history := w.watch(nil)
	frozen := w.start()
	w.settled()
	gate := frozen.proxy.Hold(rowWrite)
	w.exec(`INSERT INTO items VALUES (1)`)
	ratchettest.Until(t, "the write is held", func() bool { return gate.Caught() > 0 })
	frozen.proxy.Freeze()
	w.exec(`DELETE FROM items; INSERT INTO items VALUES (2)`)
	w.act("remove")
	w.start()
	w.equals("items")
	w.settled()
	gate.Release()
	frozen.proxy.Restore()
	ratchettest.Until(t, "the late row has come and gone", func() bool { _, removed := history.count(); return removed == 1 })
	w.equals("items")
}

func TestAHugeTransactionComesWholeAndWithoutWhatWasRolledBack(t *testing.T) {
	w, _ := ownWorld(t, items, "wal_sender_timeout = 500ms", "logical_decoding_work_mem = 64kB")
	w.watch(func(i item) bool { return i.Version == 0 })
	in := w.start()
	w.settled()
	gate := in.proxy.Hold(rowWrite)
	w.exec(`BEGIN; INSERT INTO items SELECT generate_series(-5000, -1), 1; ROLLBACK`)
	w.exec(`BEGIN; INSERT INTO items SELECT n, 0, repeat('x', 1000) FROM generate_series(1, 15000) n;
		SAVEPOINT s; UPDATE items SET version = 1; ROLLBACK TO s; COMMIT`)
	ratchettest.Until(t, "the first rows are held", func() bool { return gate.Caught() > 0 })
	// The server goes on hearing from a source that takes no more rows.
	pid := scalar[int](w, `SELECT active_pid`+ourSlot)
	w.until(`SELECT reply_time > $1::text::timestamptz + '1 s' FROM pg_stat_replication WHERE pid = $2`, scalar[string](w, `SELECT now()::text`), pid)
	gate.Release()
	w.equals("items")
}

// A commit that waits for a synchronous standby is in the stream, and queries cannot see it yet.
func TestAChangeThatArrivesBeforeQueriesCanSeeIt(t *testing.T) {
	w, _ := ownWorld(t, items+`INSERT INTO items SELECT n, 0, `+large+` FROM generate_series(1, 3) n;
		INSERT INTO items SELECT n, 0, repeat('x', 1001) FROM generate_series(4, 300) n`,
		"synchronous_standby_names = 'absent'", "synchronous_commit = local")
	w.watch(hasBody)
	in := w.prepare()
	gate := in.proxy.Hold(rowWrite)
	w.run(in)
	ratchettest.Until(t, "the copy has begun", func() bool { return gate.Caught() > 0 })

	var commit sync.WaitGroup
	commit.Go(func() {
		_, err := w.db.Exec(t.Context(), `SET LOCAL synchronous_commit = on;
			UPDATE items SET version = 1 WHERE id IN (1, 200); DELETE FROM items WHERE id = 201;
			UPDATE items SET id = 1000, version = 1 WHERE id = 2`)
		if err != nil {
			t.Error(err)
		}
	})
	w.until(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`)
	gate.Release()
	// The copy reads the old rows 200 and 201 after their changes have come. Row 1000 cannot be read at all.
	w.settled()
	w.holds("items", `SELECT id::text, to_jsonb(items) || jsonb_build_object('version', (id IN (1, 200))::int) FROM items WHERE id NOT IN (2, 201)`)

	w.act("copy")
	w.reports(func(a ops.Activity) bool { return strings.Contains(a.Facts[1].Value, "older transactions") })
	w.exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
	commit.Wait()
	w.equals("items")
	w.settled()
}

var seeds = flag.Int("seeds", 2, "how many histories TestRandomTransactionsUnderFaults tries")

func TestRandomTransactionsUnderFaults(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// A body names its version, so a row that was pieced together wrongly shows.
			w, server := ownWorld(t, items+`CREATE SEQUENCE v; ALTER TABLE items ADD body_version int, ALTER body SET STORAGE EXTERNAL;
				CREATE FUNCTION body(version bigint) RETURNS text LANGUAGE sql RETURN rpad(version::text, 2500);
				INSERT INTO items SELECT n, 0, body(0), 0 FROM generate_series(1, 600) n`)
			w.watch(func(i item) bool { return i.Body != nil && strings.TrimSpace(*i.Body) == fmt.Sprint(i.BodyVersion) })
			ctx, quiet := context.WithCancel(t.Context())
			var writers sync.WaitGroup
			defer writers.Wait()
			defer quiet()
			writers.Go(func() { w.writeAtRandom(ctx, rand.New(rand.NewPCG(seed, 1))) })

			random := rand.New(rand.NewPCG(seed, 0))
			instances := []*instance{w.start(), w.start()}
			for range 6 {
				w.until(`SELECT last_value > $1 FROM v`, scalar[int](w, `SELECT last_value FROM v`)+1500)
				switch i := random.IntN(2); random.IntN(6) {
				case 0:
					instances[i].kill()
					instances[i] = w.start()
				case 1:
					instances[i].proxy.Freeze()
					instances[1-i].proxy.Restore()
				case 2:
					server.Crash()
					server.Start()
					w.db.Reset()
				case 3:
					w.nats.Restart()
				case 4:
					_, _ = instances[i].source.removeSlot(t.Context()) // it may lose to the source, which is making one
				case 5:
					w.exec(`VACUUM FULL items`)
				}
			}
			quiet()
			writers.Wait()
			for _, in := range instances {
				in.proxy.Restore()
			}
			w.equals("items")
			w.settled()
			w.equals("items")
		})
	}
}

// writeAtRandom gives every version of a row a higher number than any before it.
func (w *world) writeAtRandom(ctx context.Context, random *rand.Rand) {
	statements := []string{
		`UPDATE items SET version = nextval('v') WHERE id BETWEEN %d AND %[1]d + 20`,
		`UPDATE items SET version = nextval('v'), body = body(currval('v')), body_version = currval('v') WHERE id BETWEEN %d AND %[1]d + 5`,
		`INSERT INTO items SELECT n, nextval('v'), body(0), 0 FROM generate_series(%d, %[1]d + 3) n ON CONFLICT DO NOTHING`,
		`DELETE FROM items WHERE id = %d`,
		`UPDATE items SET id = 700 - id, version = nextval('v') WHERE id = %d`,
	}
	for ctx.Err() == nil {
		var sql []string
		for range 1 + random.IntN(4) {
			sql = append(sql, fmt.Sprintf(statements[random.IntN(len(statements))], random.IntN(700)))
		}
		// A transaction that fails, on a key that is taken or in a crash, is part of the history.
		if _, err := w.db.Exec(w.Context(), strings.Join(append(sql, "SELECT pg_sleep(0.01)"), ";")); err != nil {
			_ = w.db.Ping(ctx)
		}
	}
}
