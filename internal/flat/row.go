package flat

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// RowStart begins a table's row, as a database source writes it: a JSON object whose first member is its
// position. In place of a row that cannot be stored, the object has no columns and the reason follows it, so
// that no JSON decoder takes it for an empty row.
const RowStart = `{"@position":"`

// openRow notes whether value is a row, and returns the reason of one that could not be stored.
func (d *decoder) openRow(value []byte) error {
	rest, isRow := bytes.CutPrefix(value, []byte(RowStart))
	d.row = isRow
	if !isRow {
		return nil
	}
	// As in a patch, null and empty are different values.
	d.patch = true
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	if reason, refused := bytes.CutPrefix(rest, []byte("} ")); refused {
		return errors.New(string(reason))
	}
	return nil
}

// column gives the column seller_id to an untagged SellerID.
func (s *fields) column(key []byte) *field {
	name := strings.ReplaceAll(string(key), "_", "")
	for _, f := range s.untagged {
		if strings.EqualFold(f.name, name) {
			return f
		}
	}
	return nil
}

// Unfilled returns the names of T's fields that a row with these columns leaves empty, but for the lenient ones.
func Unfilled[T any](columns []string) (names []string) {
	p, err := planFor(reflect.TypeFor[T]())
	if err != nil {
		return nil // Check reports it
	}
	for p.typ.Kind() == reflect.Pointer && p.elem != nil {
		p = p.elem
	}
	filled := map[*field]bool{}
	for _, column := range columns {
		f, _ := p.field([]byte(column))
		if f == nil {
			f = p.column([]byte(column))
		}
		filled[f] = true
	}
	for name, f := range p.named {
		if !filled[f] && !f.lenient {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
