package mongo_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/view"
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

func TestMapsCanBeQueried(t *testing.T) {
	db := testdb.Mongo(t)
	testdb.StoreOrders(t, mongo.New(db, "orders"))
	for want, filter := range map[string]bson.M{
		"o1": {"data.items:entries.data.key": "mug"},
		"o2": {"data.items:entries.data": bson.M{"$elemMatch": bson.M{"key": "tea.pot", "data.quantity": bson.M{"$gt": 1}}}},
	} {
		var ids []string
		if err := db.Collection("orders").Distinct(t.Context(), "_id", filter).Decode(&ids); err != nil || !slices.Equal(ids, []string{want}) {
			t.Errorf("%v found %q, %v", filter, ids, err)
		}
	}
}

type member struct {
	Email   view.Field[string]            `json:"email"`
	Profile view.Field[map[string]string] `json:"profile"`
}

// members returns a view on a collection with the given indexes.
func members(t *testing.T, indexes ...driver.IndexModel) (*view.View[member], *driver.Collection) {
	db := testdb.Mongo(t)
	if _, err := db.Collection("members").Indexes().CreateMany(t.Context(), indexes); err != nil {
		t.Fatal(err)
	}
	v := view.New[member](nil, view.Config{Name: "members", Store: mongo.New(db, "members")})
	handle := func(e view.Event[string]) member {
		return member{view.Set(e.Body), view.Set(map[string]string{"handle": e.Body, "language": e.Body})}
	}
	view.OnCreate(v, "create", handle)
	view.OnUpdate(v, "update", handle)
	view.OnDelete(v, "delete")
	return v, db.Collection("members")
}

func event(kind, id string, version int64, body string) view.RawEvent {
	return view.RawEvent{ID: kind, Type: kind, ModelID: id, Version: version, Body: []byte(`"` + body + `"`)}
}

func TestUniqueIndexesBindOnlyModelsThatReadersSee(t *testing.T) {
	v, collection := members(t,
		driver.IndexModel{Keys: bson.M{"data.email.data": 1}, Options: options.Index().SetUnique(true)},
		driver.IndexModel{Keys: bson.D{{Key: "createdAt", Value: 1}, {Key: "data.profile.data.handle", Value: -1}}, Options: options.Index().SetUnique(true)},
		driver.IndexModel{Keys: bson.M{"data.profile.data.language": 1}, Options: options.Index().SetUnique(true).SetPartialFilterExpression(bson.M{"data": bson.M{"$exists": true}})},
	)
	for _, batch := range [][]view.RawEvent{
		{event("create", "a", 1, "a@x"), event("create", "b", 1, "b@x"), event("create", "c", 1, "c@x")},
		{event("delete", "a", 2, "")},
		{event("delete", "b", 2, ""), event("update", "d", 2, "d@x"), event("update", "e", 2, "e@x")},
		{event("create", "d", 1, "old@x")},
		{event("create", "f", 1, "c@x"), event("delete", "c", 2, "")}, // one batch frees an address and takes it
	} {
		if err := v.Apply(t.Context(), batch...); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := v.Get(t.Context(), "b"); !errors.Is(err, ratchet.ErrNotFound) {
		t.Errorf("Get of a deleted model gave %v", err)
	}
	page, _, err := v.List(t.Context(), "", 2)
	if err != nil || len(page) != 2 || page[0].Data.Email.Value() != "d@x" || page[1].ID != "f" {
		t.Errorf("List gave %+v, %v", page, err)
	}
	if n, err := collection.CountDocuments(t.Context(), bson.M{"data.email.data": bson.M{"$gte": ""}}); err != nil || n != 2 {
		t.Errorf("a filter found %d models, %v", n, err)
	}
	if err := v.Apply(t.Context(), event("create", "g", 1, "d@x")); err == nil || !strings.Contains(err.Error(), "unique index on data.email.data") {
		t.Errorf("a duplicate address gave %v", err)
	}
}

func TestWhatAnIndexCannotHoldIsRefused(t *testing.T) {
	v, _ := members(t, driver.IndexModel{Keys: bson.M{"data.profile.data.handle": "text"}})
	err := v.Apply(t.Context(), event("create", "a", 1, "english"), event("create", "b", 1, "klingon"))
	rejected, ok := errors.AsType[*view.RejectedError](err)
	if !ok || len(rejected.Reasons) != 1 || !strings.Contains(err.Error(), "language_override") || strings.Contains(err.Error(), "klingon") {
		t.Errorf("got %v, want only the second event rejected, with the cure", err)
	}

	db := testdb.Mongo(t)
	if _, err := db.Collection("orders").Indexes().CreateOne(t.Context(), driver.IndexModel{Keys: bson.M{"data.tags": "hashed"}}); err != nil {
		t.Fatal(err)
	}
	results, err := mongo.New(db, "orders").Save(t.Context(), []storage.Record{{ID: "a", Meta: []byte(`{}`), Data: []byte(`{"tags":[1]}`)}})
	if err != nil || !errors.Is(results[0].Err, storage.ErrRefused) {
		t.Errorf("an array under a hashed index gave %v, %v", results, err)
	}
}
