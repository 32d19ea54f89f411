// Package flat decodes one JSON object or msgpack map into a Go value. It is
// forgiving about how a value is spelled and strict about what it means.
package flat

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/tinylib/msgp/msgp"
)

// ErrDeleted reports a soft delete: the field tagged `ratchet:"deleted"` is set.
var ErrDeleted = errors.New("the record is deleted")

// An error's text becomes a dead letter's reason, and reasons are grouped by
// text, so none holds a value, an offset or an index.
var (
	errEmpty     = errors.New("the value is empty; it needs one JSON object or msgpack map")
	errNotRecord = errors.New("the value is not a JSON object or msgpack map")
	errUTF16     = errors.New("the value is UTF-16 or UTF-32; it needs UTF-8")
	errJSON      = errors.New("the value is not valid JSON")
	errMsgpack   = errors.New("the value is not valid msgpack")
	errTrailing  = errors.New("the value has more data after its one record")
	errTooDeep   = errors.New("the value is nested more than 1000 levels deep")
)

const (
	maxDepth = 1000

	// A few bytes can stand for a large struct or a long number, so the decoded
	// form may take baseBudget plus budgetPerByte for each byte of input.
	baseBudget    = 1 << 20
	budgetPerByte = 8
)

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// Decode is ratchet.Decode, which documents it.
func Decode[T any](value []byte, into *T) error { return decode(value, into, false) }

func decode[T any](value []byte, into *T, patch bool) error {
	p, err := planFor(reflect.TypeFor[T]())
	if err != nil {
		return err
	}
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.patch = patch
	return d.record(value, p, reflect.ValueOf(into).Elem())
}

func (d *decoder) record(value []byte, p *plan, into reflect.Value) error {
	defer d.reset()
	if err := d.openRow(value); err != nil {
		return err
	}
	if err := d.open(value); err != nil {
		return err
	}
	d.budget = baseBudget + budgetPerByte*len(value)
	d.value(p, into, d.in.read())
	switch {
	case d.deleted:
		return ErrDeleted
	case d.broken != "":
		return fmt.Errorf("%w, in field %s", d.in.finish(), d.broken)
	case d.in.finish() != nil:
		return d.in.finish()
	}
	return d.err
}

// open chooses the reader by the first byte: no msgpack map begins like JSON.
func (d *decoder) open(value []byte) error {
	text := bytes.TrimLeft(bytes.TrimPrefix(value, []byte("\uFEFF")), " \t\r\n")
	switch {
	case len(text) == 0:
		return errEmpty
	case !d.patch && msgp.NextType(value) == msgp.MapType:
		d.msgpack.rest = value
		d.in = &d.msgpack
	case looksWide(value):
		return errUTF16
	case text[0] == '{' || d.patch:
		d.json.dec.ResetBytes(text)
		d.in = &d.json
	default:
		return errNotRecord
	}
	return nil
}

func looksWide(value []byte) bool {
	switch string(value[:min(2, len(value))]) {
	case "\xff\xfe", "\xfe\xff", "{\x00", "\x00{":
		return true
	}
	return false
}
