// Package mongo keeps a view's models in a MongoDB collection (5.0 or later) that ordinary filters can query:
//
//	{_id: "u1", version: 3, createdAt: ISODate(…), updatedAt: ISODate(…),
//	 data: {status: {version: 7, data: {name: "active"}, …}, …}, meta: "…"}
//
//	db["view-users"].find({"data.status.data.name": "active"})
//
// A document has no data while its model is deleted or not yet created. Add indexes as you like, but leave
// writing to the view. A unique index takes all documents that lack its field for duplicates, unless it is sparse
// or partial. Under such an index those documents have absent: true, and their ID as binary data in that field.
//
// Values are stored as their JSON form: a time is a string, and an integer is a long. Where BSON cannot
// hold a value (a key with NUL, a number with an exponent or more than 34 digits, very deep nesting), data has an
// approximation and the field exact has the true JSON.
package mongo

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/ratchet/ratchet/view/internal/rows"
	"github.com/ratchet/ratchet/view/storage"
)

// maxDocumentBytes is MongoDB's 16 MiB, less room for the command around the document.
const maxDocumentBytes = 16<<20 - 16<<10

// Store is a view's collection.
type Store struct {
	collection *driver.Collection
}

var _ storage.Store = (*Store)(nil)

// New returns the store in the given collection, which the first write creates. Whatever the database's
// settings, it reads from the primary, with majority read and write concerns: an event is acknowledged on
// the strength of what was read or written, so a failover must not undo either.
func New(db *driver.Database, collection string) *Store {
	return &Store{db.Collection(collection, options.Collection().
		SetReadPreference(readpref.Primary()).
		SetReadConcern(readconcern.Majority()).
		SetWriteConcern(writeconcern.Majority()))}
}

// Load implements [storage.Store].
func (s *Store) Load(ctx context.Context, ids []string) ([]storage.Record, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := s.find(ctx, bson.M{"_id": bson.M{"$in": ids}}, len(ids))
	if err != nil {
		return nil, err
	}
	return rows.InOrder(ids, found), nil
}

// List implements [storage.Store]. Models come in the byte order of their IDs.
func (s *Store) List(ctx context.Context, cursor string, limit int) ([]storage.Record, string, error) {
	records, err := s.find(ctx, bson.M{"_id": bson.M{"$gt": cursor}, "data": bson.M{"$exists": true}, "absent": nil}, limit)
	return records, rows.Next(records, limit), err
}

func (s *Store) find(ctx context.Context, filter bson.M, limit int) ([]storage.Record, error) {
	const maxBatch = 10_000
	cursor, err := s.collection.Find(ctx, filter, options.Find().
		SetSort(bson.M{"_id": 1}).SetLimit(int64(limit)).SetBatchSize(int32(min(limit, maxBatch)))) //nolint:gosec // bounded by maxBatch
	if err != nil {
		return nil, s.describe(err)
	}
	defer cursor.Close(ctx)
	var records []storage.Record
	for cursor.Next(ctx) {
		records = append(records, decodeDocument(cursor.Current))
	}
	return records, s.describe(cursor.Err())
}

// Save implements [storage.Store], in one bulk write. A record that is too large, or that breaks a validator
// or a unique index, is refused alone.
func (s *Store) Save(ctx context.Context, records []storage.Record) ([]storage.Result, error) {
	unique, err := s.uniquePaths(ctx, records)
	if err != nil {
		return nil, s.describe(err)
	}
	results := make([]storage.Result, len(records))
	writes := make([]driver.WriteModel, 0, len(records))
	position := make([]int, 0, len(records))
	for i, record := range records {
		document := encodeDocument(record, unique)
		if len(document) > maxDocumentBytes {
			results[i].Err = fmt.Errorf("%w: it is larger than MongoDB's 16 MiB", storage.ErrRefused)
			continue
		}
		results[i].Version = record.Version + 1
		writes, position = append(writes, compareAndSet(record, document)), append(position, i)
	}
	if len(writes) == 0 {
		return results, nil
	}
	_, err = s.collection.BulkWrite(ctx, writes, options.BulkWrite().SetOrdered(false))
	bulk, ok := errors.AsType[driver.BulkWriteException](err)
	if !ok || bulk.WriteConcernError != nil {
		return results, s.describe(err)
	}
	for _, failure := range bulk.WriteErrors {
		verdict := judge(failure.WriteError)
		if verdict == nil {
			return nil, s.describe(fmt.Errorf("write error %d", failure.Code))
		}
		results[position[failure.Index]] = storage.Result{Err: verdict}
	}
	return results, nil
}

// compareAndSet upserts, because a bulk write does not say which of its filters matched. With a version that
// has moved on, the upsert collides with the stored _id, and that is reported for each write.
func compareAndSet(record storage.Record, document bson.Raw) driver.WriteModel {
	if record.Version == 0 {
		return driver.NewInsertOneModel().SetDocument(document)
	}
	return driver.NewReplaceOneModel().SetFilter(versionFilter(record)).SetReplacement(document).SetUpsert(true)
}

func (s *Store) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("MongoDB collection %s: %w", s.collection.Name(), err)
}
