package flat

import (
	"bytes"
	"encoding/json"
)

// untypedSize is about what one value takes once it is boxed in a map or slice.
const untypedSize = 64

// untyped builds the value that begins with t as encoding/json would with UseNumber.
func (d *decoder) untyped(t token) any {
	if d.err != nil || !d.spend(untypedSize) {
		d.skip(t)
		return nil
	}
	switch t.kind {
	case null:
		return nil
	case boolean:
		return bytes.Equal(t.data, trueToken.data)
	case binary:
		return bytes.Clone(t.data)
	case list:
		values := []any{}
		for d.in.element() {
			if value := d.untyped(d.in.read()); d.err == nil {
				values = append(values, value)
			}
		}
		return values
	case object:
		values := map[string]any{}
		for key, ok := d.in.key(); ok; key, ok = d.in.key() {
			name := string(key)
			if value := d.untyped(d.in.read()); d.err == nil {
				values[name] = value
			}
		}
		return values
	default:
		data, ok := d.text(t)
		if !ok {
			d.fail(needsJSON)
		}
		if t.kind == number {
			return json.Number(data)
		}
		return string(data)
	}
}
