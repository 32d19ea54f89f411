package postgres

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"slices"
	"sync"

	"github.com/go-faster/jx"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// codec turns a value from PostgreSQL's text into JSON.
type codec struct {
	// oid is the type, or for a domain the type under it.
	oid uint32
	// element is set for an array.
	element   *codec
	delimiter byte
}

// codecs finds the codec of a type, and remembers it.
type codecs struct{ known sync.Map }

func (cs *codecs) of(ctx context.Context, db querier, oid uint32) (*codec, error) {
	if c, ok := cs.known.Load(oid); ok {
		return c.(*codec), nil
	}
	c := &codec{oid: oid}
	var base, element uint32
	err := db.QueryRow(ctx, `SELECT typbasetype, CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END, typdelim
		FROM pg_type WHERE oid = $1`, oid).Scan(&base, &element, &c.delimiter)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return c, nil // dropped since the change, so its table is about to be copied again
	case base != 0:
		c, err = cs.of(ctx, db, base)
	case element != 0:
		c.element, err = cs.of(ctx, db, element)
	}
	if err != nil {
		return nil, err
	}
	cs.known.Store(oid, c)
	return c, nil
}

// write writes a value, nil being NULL. A numeric is a string, so that no reader rounds it or drops its scale.
func (c *codec) write(w *jx.Writer, value []byte) {
	switch {
	case value == nil:
		w.Null()
	case c.element != nil:
		c.writeArray(w, value)
	case c.isJSON(value):
		w.Raw(c.text(value))
	default:
		w.ByteStr(c.text(value))
	}
}

func (c *codec) isJSON(value []byte) bool {
	switch c.oid {
	case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.JSONOID, pgtype.JSONBOID:
		return true
	case pgtype.Float4OID, pgtype.Float8OID:
		return !bytes.ContainsAny(value, "NI") // NaN and Infinity
	}
	return false
}

// text respells the values that Go spells otherwise.
func (c *codec) text(value []byte) []byte {
	switch c.oid {
	case pgtype.BoolOID:
		if value[0] == 't' {
			return []byte("true")
		}
		return []byte("false")
	case pgtype.ByteaOID:
		raw, _ := hex.AppendDecode(nil, value[len(`\x`):]) // the server wrote it
		return base64.StdEncoding.AppendEncode(nil, raw)
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return rfc3339(value)
	}
	return value
}

// rfc3339 leaves as they are the times that it cannot express: infinite, BC or past the year 9999.
func rfc3339(value []byte) []byte {
	if bytes.IndexByte(value, '-') != len("2006") || bytes.HasSuffix(value, []byte("BC")) {
		return value
	}
	date, clock, timed := bytes.Cut(bytes.TrimSuffix(value, []byte("+00")), []byte(" "))
	if !timed {
		clock = []byte("00:00:00")
	}
	return slices.Concat(date, []byte("T"), clock, []byte("Z"))
}

// writeArray writes an array of any number of dimensions, without its bounds.
func (c *codec) writeArray(w *jx.Writer, text []byte) {
	for text = text[bytes.IndexByte(text, '{'):]; len(text) > 0; {
		used := 1
		switch text[0] {
		case '{':
			w.ArrStart()
		case '}':
			w.ArrEnd()
		case c.delimiter:
			w.Comma()
		default:
			var element []byte
			element, used = arrayElement(text, c.delimiter)
			c.element.write(w, element)
		}
		text = text[used:]
	}
}

// arrayElement returns the element that text starts with, and its length there.
func arrayElement(text []byte, delimiter byte) (element []byte, length int) {
	if text[0] != '"' {
		for text[length] != delimiter && text[length] != '}' {
			length++
		}
		if string(text[:length]) == "NULL" {
			return nil, length
		}
		return text[:length], length
	}
	element = []byte{}
	for length = 1; text[length] != '"'; length++ {
		if text[length] == '\\' {
			length++
		}
		element = append(element, text[length])
	}
	return element, length + 1
}
