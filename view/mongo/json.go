package mongo

import (
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// The driver's Extended JSON is of no use here. It would take a user's {"$date": …} for a command,
// and round integers above 2^63.

// maxDepth stays under the 100 levels that MongoDB allows.
const maxDepth = 90

// appendJSONElement appends JSON text as a BSON element, and reports whether BSON holds it exactly.
func appendJSONElement(doc []byte, key string, json []byte) (_ []byte, exact bool) {
	w := writer{doc: doc, exact: true}
	w.value(key, gjson.ParseBytes(json), 0)
	return w.doc, w.exact
}

type writer struct {
	doc   []byte
	exact bool
}

func (w *writer) value(key string, v gjson.Result, depth int) {
	if strings.ContainsRune(key, 0) {
		key, w.exact = strings.ReplaceAll(key, "\x00", "\uFFFD"), false
	}
	switch {
	case v.Type == gjson.String:
		w.doc = bsoncore.AppendStringElement(w.doc, key, v.Str)
	case v.Type == gjson.Number:
		w.number(key, v)
	case v.IsBool():
		w.doc = bsoncore.AppendBooleanElement(w.doc, key, v.Bool())
	case v.Type == gjson.JSON && depth < maxDepth:
		w.container(key, v, depth)
	default:
		w.doc, w.exact = bsoncore.AppendNullElement(w.doc, key), w.exact && v.Type == gjson.Null
	}
}

func (w *writer) container(key string, v gjson.Result, depth int) {
	open := bsoncore.AppendDocumentElementStart
	if v.IsArray() {
		open = bsoncore.AppendArrayElementStart
	}
	var start int32
	start, w.doc = open(w.doc, key)
	v.ForEach(func(key, member gjson.Result) bool {
		w.value(key.String(), member, depth+1) // in an array, key is the index
		return true
	})
	w.doc = closeDocument(w.doc, start)
}

// number picks the first of long, double and decimal that gives the same digits back.
func (w *writer) number(key string, v gjson.Result) {
	if n, err := strconv.ParseInt(v.Raw, 10, 64); err == nil && v.Raw != "-0" {
		w.doc = bsoncore.AppendInt64Element(w.doc, key, n)
		return
	}
	if string(appendFloat(nil, v.Num)) != v.Raw {
		if decimal, err := bson.ParseDecimal128(v.Raw); err == nil && string(appendDecimal(nil, decimal)) == v.Raw {
			high, low := decimal.GetBytes()
			w.doc = bsoncore.AppendDecimal128Element(w.doc, key, high, low)
			return
		}
		w.exact = false
	}
	w.doc = bsoncore.AppendDoubleElement(w.doc, key, v.Num)
}

// appendFloat writes no exponent, so that a large whole number can still be read into an integer.
func appendFloat(json []byte, f float64) []byte { return strconv.AppendFloat(json, f, 'f', -1, 64) }

// appendDecimal writes a whole number with no exponent, for the same reason.
func appendDecimal(json []byte, d bson.Decimal128) []byte {
	if digits, exponent, err := d.BigInt(); err == nil && exponent > 0 && digits.Sign() != 0 {
		return append(digits.Append(json, 10), strings.Repeat("0", exponent)...)
	}
	return append(json, d.String()...)
}

// appendJSON is the inverse of appendJSONElement. A type that the view never writes becomes null.
func appendJSON(json []byte, v bsoncore.Value) []byte {
	switch v.Type {
	case bsoncore.TypeString:
		return gjson.AppendJSONString(json, v.StringValue())
	case bsoncore.TypeInt64, bsoncore.TypeInt32:
		return strconv.AppendInt(json, v.AsInt64(), 10)
	case bsoncore.TypeDouble:
		return appendFloat(json, v.Double())
	case bsoncore.TypeDecimal128:
		return appendDecimal(json, bson.NewDecimal128(v.Decimal128()))
	case bsoncore.TypeBoolean:
		return strconv.AppendBool(json, v.Boolean())
	case bsoncore.TypeEmbeddedDocument:
		return append(appendMembers(append(json, '{'), v), '}')
	case bsoncore.TypeArray:
		return append(appendMembers(append(json, '['), v), ']')
	default:
		return append(json, "null"...)
	}
}

func appendMembers(json []byte, container bsoncore.Value) []byte {
	start := len(json)
	for key, member := range elements(container.Data) {
		if len(json) > start {
			json = append(json, ',')
		}
		if container.Type == bsoncore.TypeEmbeddedDocument {
			json = append(gjson.AppendJSONString(json, string(key)), ':')
		}
		json = appendJSON(json, member)
	}
	return json
}

// elements walks a document or an array without allocating.
func elements(doc []byte) iter.Seq2[[]byte, bsoncore.Value] {
	return func(yield func([]byte, bsoncore.Value) bool) {
		_, rest, ok := bsoncore.ReadLength(doc)
		for ok && len(rest) > 1 {
			var element bsoncore.Element
			element, rest, ok = bsoncore.ReadElement(rest)
			ok = ok && yield(element.KeyBytes(), element.Value())
		}
	}
}

// text returns the bytes of a string, between its length and its closing NUL, or nil for another type.
func text(v bsoncore.Value) []byte {
	if v.Type != bsoncore.TypeString {
		return nil
	}
	return v.Data[4 : len(v.Data)-1]
}
