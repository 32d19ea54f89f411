package natskv_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/view/natskv"
	"github.com/ratchet/ratchet/view/storage"
	"github.com/ratchet/ratchet/view/viewtest"
)

var config = natskv.Config{Bucket: "users"}

func TestConformance(t *testing.T) {
	t.Parallel()
	viewtest.Run(t, func(t *testing.T) func() storage.Store {
		server := ratchettest.NewServer(t)
		return func() storage.Store { return natskv.New(server.Connect(), config) }
	})
}

func record(id string, version uint64, data string) storage.Record {
	return storage.Record{ID: id, Version: version, Data: json.RawMessage(data), Meta: json.RawMessage(`{}`)}
}

func save(t *testing.T, store storage.Store, r storage.Record) storage.Result {
	t.Helper()
	results, err := store.Save(t.Context(), []storage.Record{r})
	if err != nil {
		t.Fatal(err)
	}
	return results[0]
}

func TestBucketWithHistoryAndLimit(t *testing.T) {
	js := ratchettest.NewServer(t).Connect()
	if _, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "users", History: 5, MaxValueSize: 1000}); err != nil {
		t.Fatal(err)
	}
	store := natskv.New(js, config)
	save(t, store, record("a", save(t, store, record("a", 0, `{"n":1}`)).Version, `{"n":2}`))
	if result := save(t, store, record("b", 0, `{"n":"`+strings.Repeat("x", 1000)+`"}`)); !errors.Is(result.Err, storage.ErrRefused) {
		t.Errorf("a value above the bucket's limit gave %+v", result)
	}
	records, next, err := store.List(t.Context(), "", 10)
	if err != nil || next != "" || len(records) != 1 || string(records[0].Data) != `{"n":2}` {
		t.Errorf("List gave %v, %q, %v; want only the newest revision", records, next, err)
	}
}

func TestBucketThatExpiresIsNotUsed(t *testing.T) {
	js := ratchettest.NewServer(t).Connect()
	if _, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "users", TTL: time.Hour}); err != nil {
		t.Fatal(err)
	}
	if _, err := natskv.New(js, config).Load(t.Context(), []string{"a"}); err == nil || !strings.Contains(err.Error(), "TTL") {
		t.Errorf("got %v, want the TTL named", err)
	}
}

func TestKeyDeletedByHandStartsAfresh(t *testing.T) {
	server := ratchettest.NewServer(t)
	kv, store := server.Bucket("users", 1), natskv.New(server.Connect(), config)
	save(t, store, record("a", 0, `{}`))
	if err := kv.Delete(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	records, err := store.Load(t.Context(), []string{"a"})
	if err != nil || records[0].Data != nil || records[0].Meta != nil {
		t.Fatalf("got %v, %v; want an empty record", records, err)
	}
	if result := save(t, store, record("a", records[0].Version, `{}`)); result.Err != nil {
		t.Error(result.Err)
	}
}
