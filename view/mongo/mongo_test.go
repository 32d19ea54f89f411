package mongo_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ratchet/ratchet/view/internal/testdb"
	"github.com/ratchet/ratchet/view/mongo"
	"github.com/ratchet/ratchet/view/storage"
	"github.com/ratchet/ratchet/view/viewtest"
)

func TestConformance(t *testing.T) {
	viewtest.Run(t, func(t *testing.T) func() storage.Store {
		db := testdb.Mongo(t)
		return func() storage.Store { return mongo.New(db, "view-users") }
	})
}

var noon = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func user(id, email string) storage.Record {
	return storage.Record{
		ID: id, CreatedAt: noon, UpdatedAt: noon, Meta: json.RawMessage(`{}`),
		Data: json.RawMessage(`{"email":{"version":9007199254740993,"data":"` + email + `"}}`),
	}
}

func TestOrdinaryFiltersAndIndexes(t *testing.T) {
	db := testdb.Mongo(t)
	store, users := mongo.New(db, "users"), db.Collection("users")
	if _, err := store.Save(t.Context(), []storage.Record{user("a.1", "a@example.com")}); err != nil {
		t.Fatal(err)
	}
	n, err := users.CountDocuments(t.Context(), bson.M{
		"_id": "a.1", "version": 1, "createdAt": noon, "updatedAt": bson.M{"$gte": noon},
		"data.email.data": "a@example.com", "data.email.version": bson.M{"$gt": int64(1 << 53)},
	})
	if err != nil || n != 1 {
		t.Fatalf("the filter matched %d documents, with error %v", n, err)
	}

	index := driver.IndexModel{Keys: bson.M{"data.email.data": 1}, Options: options.Index().SetUnique(true)}
	if _, err := users.Indexes().CreateOne(t.Context(), index); err != nil {
		t.Fatal(err)
	}
	results, err := store.Save(t.Context(), []storage.Record{user("b", "b@example.com"), user("c", "a@example.com"), user("a.1", "a@example.com")})
	if err != nil || results[0].Err != nil || !errors.Is(results[1].Err, storage.ErrRefused) || !errors.Is(results[2].Err, storage.ErrConflict) {
		t.Fatalf("got %v, %v; want written, refused, conflict", results, err)
	}
	if strings.Contains(results[1].Err.Error(), "example.com") {
		t.Errorf("the reason quotes the data: %v", results[1].Err)
	}
}
