package mongo

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/ratchet/ratchet/view/storage"
)

// encodeDocument returns the document that replaces the given version of the record.
func encodeDocument(r storage.Record, unique paths) bson.Raw {
	start, doc := bsoncore.AppendDocumentStart(make([]byte, 0, 256+len(r.Meta)+2*len(r.Data)))
	doc = bsoncore.AppendStringElement(doc, "_id", r.ID)
	doc = bsoncore.AppendInt64Element(doc, "version", int64(r.Version+1)) //nolint:gosec // a count of writes
	doc = bsoncore.AppendTimeElement(doc, "createdAt", r.CreatedAt)
	doc = bsoncore.AppendTimeElement(doc, "updatedAt", r.UpdatedAt)
	if r.Data != nil {
		var exact bool
		if doc, exact = appendJSONElement(doc, "data", r.Data); !exact {
			doc = bsoncore.AppendStringElement(doc, "exact", string(r.Data))
		}
	} else if len(unique) > 0 {
		doc = bsoncore.AppendBooleanElement(doc, "absent", true)
		doc = unique.appendStandIns(doc, "data", r.ID)
	}
	doc = bsoncore.AppendStringElement(doc, "meta", string(r.Meta))
	return closeDocument(doc, start)
}

func versionFilter(r storage.Record) bson.Raw {
	return bson.Raw(bsoncore.NewDocumentBuilder().
		AppendString("_id", r.ID).
		AppendInt64("version", int64(r.Version)).Build()) //nolint:gosec // a count of writes
}

// decodeDocument leaves out what is missing or of another type. The view finds such a record unreadable.
func decodeDocument(raw bson.Raw) (r storage.Record) {
	r.Meta = []byte("{}")
	absent := false
	for key, value := range elements(raw) {
		switch string(key) {
		case "_id":
			r.ID, _ = value.StringValueOK()
		case "version":
			version, _ := value.AsInt64OK()
			r.Version = uint64(max(version, 0))
		case "createdAt":
			r.CreatedAt, _ = value.TimeOK()
		case "updatedAt":
			r.UpdatedAt, _ = value.TimeOK()
		case "absent": // it comes before data
			absent = true
		case "data":
			if r.Data == nil && !absent {
				r.Data = appendJSON(make([]byte, 0, len(value.Data)), value)
			}
		case "exact":
			r.Data = bytes.Clone(text(value))
		case "meta":
			r.Meta = append(r.Meta[:0], text(value)...)
		}
	}
	r.CreatedAt, r.UpdatedAt = r.CreatedAt.UTC(), r.UpdatedAt.UTC()
	return r
}

func closeDocument(doc []byte, start int32) []byte {
	doc, _ = bsoncore.AppendDocumentEnd(doc, start) // fails only for a start that we did not open
	return doc
}
