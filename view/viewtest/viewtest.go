// Package viewtest is the conformance suite for a view's store. The three stores that come with Ratchet pass it,
// and so should yours:
//
//	func TestStore(t *testing.T) {
//		viewtest.Run(t, func(t *testing.T) func() storage.Store {
//			table := freshTable(t)
//			return func() storage.Store { return mystore.New(db, table) }
//		})
//	}
package viewtest

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/view/storage"
)

// Run checks a store against the contract of [storage.Store], and then under views on concurrent instances.
//
// Each subtest calls fresh, which picks an empty place (a table that need not exist yet, say) and cleans it up
// with t.Cleanup. The function that fresh returns opens a store on that place, once for each instance.
func Run(t *testing.T, fresh func(t *testing.T) (open func() storage.Store)) {
	for _, check := range []struct {
		name string
		run  func(*testing.T, func() storage.Store)
	}{
		{"Empty", testEmpty},
		{"CompareAndSet", testCompareAndSet},
		{"AwkwardIDs", testAwkwardIDs},
		{"AwkwardValues", testAwkwardValues},
		{"Oversized", testOversized},
		{"List", testList},
		{"ConcurrentWriters", testConcurrentWriters},
		{"ExactNumbers", testExactNumbers},
		{"EveryPermutation", testEveryPermutation},
		{"RandomHistories", testRandomHistories},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(t, fresh(t)) })
	}
}

var epoch = time.Date(2025, 3, 1, 12, 0, 0, 123_456_789, time.UTC)

// newRecord returns an unsaved record with one field, whose value is the given JSON.
func newRecord(id, value string) storage.Record {
	return storage.Record{
		ID: id, CreatedAt: epoch, UpdatedAt: epoch.Add(time.Hour),
		Data: json.RawMessage(`{"field":{"version":1,"data":` + value + `}}`), Meta: json.RawMessage(`{"format":1}`),
	}
}

func save(t *testing.T, store storage.Store, records ...storage.Record) []storage.Result {
	t.Helper()
	results, err := store.Save(t.Context(), records)
	if err != nil || len(results) != len(records) {
		t.Fatalf("Save of %d records gave %d results and error %v", len(records), len(results), err)
	}
	return results
}

// mustSave returns the records with their new versions.
func mustSave(t *testing.T, store storage.Store, records ...storage.Record) []storage.Record {
	t.Helper()
	saved := make([]storage.Record, len(records))
	for i, result := range save(t, store, records...) {
		if result.Err != nil || result.Version <= records[i].Version {
			t.Fatalf("Save of %.80q at version %d gave %+v, want a higher version", records[i].ID, records[i].Version, result)
		}
		saved[i] = records[i]
		saved[i].Version = result.Version
	}
	return saved
}

func expectStored(t *testing.T, store storage.Store, want ...storage.Record) {
	t.Helper()
	ids := make([]string, len(want))
	for i, record := range want {
		ids[i] = record.ID
	}
	got, err := store.Load(t.Context(), ids)
	if err != nil || len(got) != len(want) {
		t.Fatalf("Load of %d IDs gave %d records and error %v", len(want), len(got), err)
	}
	for i := range want {
		expectSame(t, got[i], want[i])
	}
}

func expectSame(t *testing.T, got, want storage.Record) {
	t.Helper()
	if got.ID != want.ID || got.Version != want.Version {
		t.Errorf("got record %.80q at version %d, want %.80q at %d", got.ID, got.Version, want.ID, want.Version)
	}
	if got.CreatedAt.UnixMilli() != want.CreatedAt.UnixMilli() || got.UpdatedAt.UnixMilli() != want.UpdatedAt.UnixMilli() {
		t.Errorf("%.80q: got times %v and %v, want %v and %v", want.ID, got.CreatedAt, got.UpdatedAt, want.CreatedAt, want.UpdatedAt)
	}
	if (got.Data == nil) != (want.Data == nil) || !lossless.EqualJSON(got.Data, want.Data) {
		t.Errorf("%.80q: got Data %.300s, want %.300s", want.ID, got.Data, want.Data)
	}
	if !lossless.EqualJSON(got.Meta, want.Meta) {
		t.Errorf("%.80q: got Meta %.300s, want %.300s", want.ID, got.Meta, want.Meta)
	}
}

// expectListed pages through the store, and wants each of the records once and no other.
func expectListed(t *testing.T, store storage.Store, limit int, want ...storage.Record) {
	t.Helper()
	missing := map[string]storage.Record{}
	for _, record := range want {
		missing[record.ID] = record
	}
	for cursor, first := "", true; first || cursor != ""; first = false {
		page, next, err := store.List(t.Context(), cursor, limit)
		if err != nil || len(page) > limit || next != "" && next == cursor {
			t.Fatalf("List(%q, %d) gave %d records, cursor %q and error %v", cursor, limit, len(page), next, err)
		}
		for _, got := range page {
			record, ok := missing[got.ID]
			if !ok {
				t.Fatalf("List gave %.80q twice, or although it has no Data", got.ID)
			}
			expectSame(t, got, record)
			delete(missing, got.ID)
		}
		cursor = next
	}
	if len(missing) > 0 {
		t.Errorf("List left out %d of %d records", len(missing), len(want))
	}
}

func expectConflict(t *testing.T, result storage.Result) {
	t.Helper()
	if !errors.Is(result.Err, storage.ErrConflict) {
		t.Errorf("Save at a version that is not the stored one gave %+v, want ErrConflict", result)
	}
}
