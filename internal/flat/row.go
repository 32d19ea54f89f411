package flat

import (
	"bytes"
	"errors"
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
