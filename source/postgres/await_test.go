package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

// indexItems has the program send items to a sink. Each needs the shelf that its version names.
func (w *world) indexItems() *ratchettest.Sink {
	w.exec(`CREATE TABLE shelves (id int PRIMARY KEY); INSERT INTO shelves VALUES (0), (1); CREATE TABLE unread (id int PRIMARY KEY)`)
	w.declare = func(e *ratchet.Engine, s *Source) {
		s.Table("unread")
		index := ratchet.NewRequestSink(e, "index", ratchettest.Confirm)
		shelves := ratchet.SyncParent(e, ratchet.Entity[struct{}]{Name: "shelf", Prefix: s.Table("shelves")}, ratchet.Share[struct{}, struct{}]{})
		ratchet.Sync(e, ratchet.Entity[item]{
			Name: "item", Prefix: s.Table("items"), Remove: removeItem(index),
			Build: func(ctx context.Context, b *ratchet.Builder, i item) error {
				if err := shelves.Require(b, ID(i.Version)); err != nil {
					return err
				}
				return sendItem(index)(ctx, b, i)
			},
		})
	}
	return ratchettest.NewSink(w.T, w.js.Conn(), "index.>")
}

func (w *world) await(mark Mark) error {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	return mark.Await(ctx)
}

func TestAwaitReturnsOnceATransactionsRowsAreInTheSinks(t *testing.T) {
	w := newWorld(t, items+`INSERT INTO items VALUES (1, 0, 'a'), (2, 0, `+large+`)`)
	sink := w.indexItems()
	w.start()
	w.settled()
	sink.SetDelay(20 * time.Millisecond)
	_, caller := w.operator()

	// Row 12 has to be read from its table, and item 3 comes before its shelf.
	mark := caller.Mark()
	w.exec(`DELETE FROM items WHERE id = 1; UPDATE items SET id = 12, version = 1 WHERE id = 2;` + mark.SQL() + `;
		INSERT INTO items VALUES (3, 7); INSERT INTO shelves VALUES (7); INSERT INTO unread VALUES (1)`)
	must(t, w.await(mark))
	got := indexed(sink)
	if diff := cmp.Diff([]string{"", "", "1", "7"}, []string{got["1"], got["2"], got["12"], got["3"]}); diff != "" {
		t.Error(diff)
	}
	must(t, w.await(mark))

	sink.SetDelay(time.Millisecond)
	var callers sync.WaitGroup
	for id := 100; id < 200; id++ {
		callers.Go(func() {
			mark := caller.Mark()
			_, err := w.db.Exec(t.Context(), fmt.Sprintf(`INSERT INTO items VALUES (%d, 1); %s`, id, mark.SQL()))
			if err = errors.Join(err, w.await(mark)); err != nil || indexed(sink)[fmt.Sprint(id)] != "1" {
				t.Errorf("item %d is not in the sink: %v", id, err)
			}
		})
	}
	callers.Wait()
}

func TestAwaitSaysWhyNot(t *testing.T) {
	w := newWorld(t, items, ratchettest.MaxPayload(64<<10))
	w.indexItems()
	in := w.start()
	w.settled()
	for _, c := range []struct{ sql, want string }{
		{`INSERT INTO items VALUES (1, 0, repeat('x', 70000))`, tooLargeReason},
		{`INSERT INTO items VALUES (2, 9)`, ratchet.ErrWaiting.Error()},
		{`INSERT INTO unread SELECT generate_series(1, 10001)`, "too many rows"},
		{`TRUNCATE items`, "too many rows"},
		{`ROLLBACK`, ErrNotCommitted.Error()},
	} {
		mark := in.source.Mark()
		w.exec("BEGIN;" + mark.SQL() + ";" + c.sql + "; COMMIT")
		if err := w.await(mark); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.sql, err, c.want)
		}
	}
}
