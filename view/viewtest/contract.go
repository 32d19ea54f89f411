package viewtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/view/storage"
)

func testEmpty(t *testing.T, open func() storage.Store) {
	expectListed(t, open(), 10)
	expectStored(t, open(), storage.Record{ID: "a"}, storage.Record{ID: "b"})
	expectStored(t, open())
	save(t, open())
}

func testCompareAndSet(t *testing.T, open func() storage.Store) {
	store, other := open(), open()
	first := mustSave(t, store, newRecord("b", "1"), newRecord("a", "2"))
	expectStored(t, other, first[0], storage.Record{ID: "absent"}, first[1])

	next := newRecord("a", "3")
	next.Version, next.UpdatedAt = first[1].Version, epoch.Add(48*time.Hour)
	second := mustSave(t, other, next)[0]

	// A stale update and a second create fail, and the record between them does not.
	stale, fresh := newRecord("a", "4"), newRecord("c", "5")
	stale.Version = first[1].Version
	results := save(t, store, stale, fresh, newRecord("b", "6"))
	expectConflict(t, results[0])
	expectConflict(t, results[2])
	fresh.Version = results[1].Version
	expectStored(t, store, second, first[0], fresh)

	second.Data, second.CreatedAt = nil, time.Time{}
	expectStored(t, other, mustSave(t, store, second)...)
}

func testAwkwardIDs(t *testing.T, open func() storage.Store) {
	ids := []string{
		"a", "A", "a.b", "a..b", ".", "a.", ".a", "a b", " a", "a ", " ", "*", ">", "a.*", "a.>", "a/b", `a\b`, "=", "=2E", "a=2Eb", "%2E", "_", "-",
		"é", "e\u0301", "用户", "🙂", "$", "$set", "$where", `{"$gt":""}`, "\x00", "a\x00", "a\x00b", "a\x00c", "\uFFFD", "\uFFFD00", `\u0000`,
		"'; DROP TABLE x; --", `"`, "{a,b}", "NULL", "\t", "a\r\nb", "1", "01", "1.0", "9007199254740993",
		strings.Repeat("x", storage.MaxIDBytes), strings.Repeat("\x00", storage.MaxIDBytes), strings.Repeat("é", storage.MaxIDBytes/2),
	}
	records := make([]storage.Record, len(ids))
	for i, id := range ids {
		records[i] = newRecord(id, strconv.Itoa(i))
	}
	store := open()
	records = mustSave(t, store, mustSave(t, store, records...)...)
	expectStored(t, store, records...)
	expectListed(t, store, 1, records...) // each ID is a cursor once
}

func testAwkwardValues(t *testing.T, open func() storage.Store) {
	values := []string{
		"9007199254740993", "-9007199254740993", "9223372036854775807", "-9223372036854775808", "18446744073709551615", "10000000000000000000",
		"123456789012345678901234567890123456789012345", "0.1", "1e-7", "1.7976931348623157e308", "5e-324", "0.12345678901234567890123",
		"null", "true", `""`, "[]", "{}", `[null,[1,"2",[]],{"a":{}}]`, `"2025-03-01T12:00:00.123456789+01:00"`,
		`"a\u0000b"`, `"a\\u0000b"`, `"\\\u0000"`, `{"a\u0000":1,"a\ufffd":2}`, `"<é\n\"🙂\ud83d\ude42\u2028\u0001>"`,
		`{"$date":"2025-03-01T12:00:00Z"}`, `{"$numberLong":"7"}`, `{"$set":{"a":1}}`, `{"$id":1,"$ref":2}`, `{"a.b":1,"":2,"_id":[3]}`, `"$version"`,
		strings.Repeat("[", 300) + strings.Repeat("]", 300),
	}
	records := make([]storage.Record, len(values))
	for i, value := range values {
		records[i] = newRecord(fmt.Sprint("value-", i), value)
		records[i].Meta = json.RawMessage(`{"held":` + value + `}`)
	}
	store := open()
	records = mustSave(t, store, mustSave(t, store, records...)...)
	expectStored(t, store, records...)
}

// testOversized lets a store choose its limit, above 256 KiB. Past it, it must refuse that record alone.
func testOversized(t *testing.T, open func() storage.Store) {
	store := open()
	for _, size := range []int{256 << 10, 1<<20 - 200, 1<<20 - 150, 1 << 20, 17 << 20} {
		id := strconv.Itoa(size)
		old := mustSave(t, store, newRecord(id, "1"))[0]
		records := []storage.Record{newRecord("before"+id, "1"), newRecord(id, `"`+strings.Repeat("x", size)+`"`), newRecord("after"+id, "1")}
		records[1].Version = old.Version
		for i, result := range save(t, store, records...) {
			switch {
			case result.Err == nil:
				records[i].Version = result.Version
			case i == 1 && size > 256<<10 && errors.Is(result.Err, storage.ErrRefused):
				records[i] = old
			default:
				t.Fatalf("Save of %q in a batch with %d bytes: %v", records[i].ID, size, result.Err)
			}
		}
		expectStored(t, store, records...)
	}
}

func testList(t *testing.T, open func() storage.Store) {
	records := make([]storage.Record, 1500)
	for i := range records {
		records[i] = newRecord(fmt.Sprintf("m%04d", i), strconv.Itoa(i))
		if i%3 == 0 || i < 120 {
			records[i].Data = nil
		}
	}
	store := open()
	records = mustSave(t, store, records...)
	copy(records[200:], mustSave(t, store, records[200:400]...))
	expectStored(t, store, records...)
	live := slices.DeleteFunc(records, func(r storage.Record) bool { return r.Data == nil })
	for _, limit := range []int{46, len(live), 1000} {
		expectListed(t, store, limit, live...)
	}
}

// testConcurrentWriters has instances race to set the store up, and then to count in the same records,
// in opposite orders. A lost update shows as a low count, and a deadlock as an error.
func testConcurrentWriters(t *testing.T, open func() storage.Store) {
	const writers, rounds = 6, 10
	ids := []string{"a", "b", "c", "d", "e"}
	var group errgroup.Group
	for range writers {
		slices.Reverse(ids)
		store, ids := open(), slices.Clone(ids)
		group.Go(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				err = increment(t.Context(), store, ids)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	records, err := open().Load(t.Context(), ids)
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records {
		if got := count(record); got != writers*rounds {
			t.Errorf("%q counts %d after %d increments", record.ID, got, writers*rounds)
		}
	}
}

func increment(ctx context.Context, store storage.Store, ids []string) error {
	for len(ids) > 0 {
		records, err := store.Load(ctx, ids)
		if err != nil {
			return err
		}
		for i, old := range records {
			records[i] = newRecord(old.ID, strconv.Itoa(count(old)+1))
			records[i].Version = old.Version
		}
		results, err := store.Save(ctx, records)
		if err != nil {
			return err
		}
		ids = nil
		for i, result := range results {
			if errors.Is(result.Err, storage.ErrConflict) {
				ids = append(ids, records[i].ID)
			} else if result.Err != nil {
				return result.Err
			}
		}
	}
	return nil
}

func count(record storage.Record) int {
	var data struct{ Field struct{ Data int } }
	_ = json.Unmarshal(record.Data, &data) // a record that is absent counts 0
	return data.Field.Data
}
