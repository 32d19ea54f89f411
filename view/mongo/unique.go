package mongo

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/ratchet/ratchet/view/storage"
)

// A unique index takes a missing field for null, so it would admit only one deleted or not yet created model.
// Each of those therefore gets a stand-in of its own in the indexed fields. Keeping them in another collection
// instead would need transactions, which a single server lacks.

// paths is a tree of field names.
type paths map[string]paths

func (p paths) add(path string) {
	for name := range strings.SplitSeq(path, ".") {
		if p[name] == nil {
			p[name] = paths{}
		}
		p = p[name]
	}
}

// appendStandIns puts the ID at each leaf. As binary data it matches no filter on a value that a view stores.
func (p paths) appendStandIns(doc []byte, key, id string) []byte {
	if len(p) == 0 {
		return bsoncore.AppendBinaryElement(doc, key, bson.TypeBinaryGeneric, []byte(id))
	}
	start, doc := bsoncore.AppendDocumentElementStart(doc, key)
	for name, below := range p {
		doc = below.appendStandIns(doc, name, id)
	}
	return closeDocument(doc, start)
}

// uniquePaths returns the fields within data that need a stand-in, if any of the records has no data.
// It asks each time, since an index can be added at any moment.
func (s *Store) uniquePaths(ctx context.Context, records []storage.Record) (paths, error) {
	if !slices.ContainsFunc(records, func(r storage.Record) bool { return r.Data == nil }) {
		return nil, nil
	}
	var indexes []struct {
		Key            bson.D
		Unique, Sparse bool
		Partial        bson.Raw `bson:"partialFilterExpression"`
	}
	cursor, err := s.collection.Indexes().List(ctx)
	if err == nil {
		err = cursor.All(ctx, &indexes)
	}
	if refusal, ok := errors.AsType[driver.CommandError](err); ok && refusal.Code == codeUnauthorized {
		return nil, nil // a role may be narrower than readWrite
	}
	all, needed := paths{}, false
	for _, index := range indexes {
		for _, key := range index.Key {
			if path, inData := strings.CutPrefix(key.Key, "data."); inData && index.Unique {
				all.add(path) // also of a partial index, whose filter a stand-in may match
				needed = needed || !index.Sparse && index.Partial == nil
			}
		}
	}
	if !needed {
		return nil, err
	}
	return all, err
}
