package postgres

import (
	"context"
	"slices"

	"github.com/go-faster/jx"
)

// layout turns the tuples of a query or of the stream into rows.
type layout struct {
	prefix string
	// key and fields point into a tuple. The fields are the mirrored columns, the key's among them.
	key, fields []field
}

type field struct {
	index int
	name  string
	// label is what comes before the value in a row.
	label []byte
	codec *codec
}

// newLayout returns the layout of tuples that have these columns, which must include the key.
func newLayout(ctx context.Context, db querier, types *codecs, t table, key []string, columns []column) (*layout, error) {
	l := &layout{prefix: t.prefix, key: make([]field, len(key))}
	for i, c := range columns {
		inKey := slices.Index(key, c.Name)
		if inKey < 0 && !t.mirrors(c.Name) {
			continue
		}
		codec, err := types.of(ctx, db, c.Type)
		if err != nil {
			return nil, err
		}
		f := field{index: i, name: c.Name, label: label(c.Name), codec: codec}
		l.fields = append(l.fields, f)
		if inKey >= 0 {
			l.key[inKey] = f
		}
	}
	return l, nil
}

func label(column string) []byte {
	var w jx.Writer
	w.Comma()
	w.FieldStart(column)
	return w.Buf
}

// bucketKey returns where a tuple's row is stored.
func (l *layout) bucketKey(tuple [][]byte) string {
	parts := make([]string, len(l.key))
	for i, f := range l.key {
		parts[i] = string(f.codec.text(tuple[f.index]))
	}
	return l.prefix + joinID(parts)
}

// primaryKey returns a tuple's key as a query takes it.
func (l *layout) primaryKey(tuple [][]byte) []string {
	parts := make([]string, len(l.key))
	for i, f := range l.key {
		parts[i] = string(tuple[f.index])
	}
	return parts
}

// columns returns a tuple as the members of a JSON object, each after a comma, but for the named ones.
func (l *layout) columns(tuple [][]byte, but []string) []byte {
	size := 0
	for _, f := range l.fields {
		size += len(f.label) + len(tuple[f.index]) + len("null")
	}
	w := jx.Writer{Buf: make([]byte, 0, size)}
	for _, f := range l.fields {
		if !slices.Contains(but, f.name) {
			w.Raw(f.label)
			f.codec.write(&w, tuple[f.index])
		}
	}
	return w.Buf
}
