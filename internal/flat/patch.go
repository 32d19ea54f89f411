package flat

import (
	"fmt"
	"reflect"
)

// CheckPatch is Check for DecodePatch.
func CheckPatch[T any]() error {
	p, err := planFor(reflect.TypeFor[T]())
	if err != nil {
		return err
	}
	for _, f := range p.named {
		if f.deleted {
			return fmt.Errorf(`field %s of %s is tagged ratchet:"deleted", which only a whole record can be`, f.name, p.typ)
		}
	}
	return nil
}

// DecodePatch is Decode for a JSON value of any kind that says what has changed, and so must tell absent
// from empty: an absent slice or map stays nil, and "" is a value for a *string or an any.
func DecodePatch[T any](text []byte, into *T) error { return decode(text, into, true) }

// absent gives v the value that stands for a missing one.
func (d *decoder) absent(p *plan, v reflect.Value) {
	if d.patch {
		p.zero(v)
	} else {
		p.clear(v)
	}
}
