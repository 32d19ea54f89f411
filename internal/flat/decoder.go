package flat

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// decoder fills one value. A field of the wrong kind does not stop it, because
// a soft delete further on still counts.
type decoder struct {
	in      reader
	json    jsonReader
	msgpack msgpackReader

	patch   bool // see DecodePatch
	row     bool // see RowStart
	path    []string
	budget  int
	deleted bool
	err     error  // the first field error
	broken  string // the top-level field in which the syntax went wrong

	chunk   strings.Builder
	scratch [64]byte
}

func (d *decoder) reset() {
	d.json.reset()
	d.msgpack.reset()
	d.chunk.Reset()
	d.path, d.deleted, d.err, d.broken = d.path[:0], false, nil, ""
}

func (d *decoder) fail(problem string) {
	if d.err != nil {
		return
	}
	where := "the value"
	if len(d.path) > 0 {
		where = "field " + strings.Join(d.path, ".")
	}
	d.err = errors.New(where + " " + problem)
}

func (d *decoder) spend(bytes int) bool {
	if d.budget -= bytes; d.budget < 0 {
		d.fail("holds too many entries")
	}
	return d.budget >= 0
}

// value stores the value that begins with t in v.
func (d *decoder) value(p *plan, v reflect.Value, t token) {
	switch {
	case d.err != nil && len(d.path) > 0:
		d.skip(t)
	case t.kind == null, t.blank() && (!d.patch || !p.takesEmpty):
		d.absent(p, v)
	case !p.set(d, p, v, t):
		d.fail(p.needs)
		d.skip(t)
	}
}

func (d *decoder) skip(t token) {
	for t.kind == list && d.in.element() {
		d.skip(d.in.read())
	}
	for t.kind == object {
		if _, ok := d.in.key(); !ok {
			return
		}
		d.skip(d.in.read())
	}
}

// doubt is the error of a key that is not exact. It counts only if the exact key does not follow.
type doubt struct {
	field *field
	err   error
}

func (d *decoder) setStruct(p *plan, v reflect.Value, t token) bool {
	if t.kind != object {
		return false
	}
	d.absent(p, v)
	var present uint64
	var room [64]bool
	matched := append(room[:0], make([]bool, len(p.named))...) // the fields that have had their exact key
	var doubts []doubt
	for key, ok := d.in.key(); ok; key, ok = d.in.key() {
		f, exact := p.field(key)
		if f == nil && d.row {
			f = p.column(key)
		}
		if exact {
			matched[f.number] = true
		}
		t := d.in.read()
		switch {
		case f == nil, !exact && matched[f.number]:
			d.skip(t)
		case f.deleted && len(d.path) == 0:
			d.deleted = !t.blank()
			d.skip(t)
		default:
			if present |= f.requiredBit; t.blank() {
				present &^= f.requiredBit
			}
			sound := d.err == nil
			d.setField(f, v.FieldByIndex(f.index), t)
			if sound && d.err != nil && !exact {
				if !slices.ContainsFunc(doubts, func(other doubt) bool { return other.field == f }) {
					doubts = append(doubts, doubt{f, d.err})
				}
				d.err = nil
			}
		}
	}
	for _, doubt := range doubts {
		if d.err == nil && !matched[doubt.field.number] {
			d.err = doubt.err
		}
	}
	for _, f := range p.required {
		if present&f.requiredBit == 0 {
			d.path = append(d.path, f.name)
			d.fail("is required and " + f.plan.needs)
			d.path = d.path[:len(d.path)-1]
		}
	}
	return true
}

func (d *decoder) setField(f *field, v reflect.Value, t token) {
	before := d.err
	d.path = append(d.path, f.name)
	d.value(f.plan, v, t)
	d.path = d.path[:len(d.path)-1]
	if len(d.path) == 0 && d.in.failed() {
		d.broken = f.name
	}
	if f.lenient && before == nil && d.err != nil {
		d.err = nil
		d.absent(f.plan, v)
	}
}

func (d *decoder) setSlice(p *plan, v reflect.Value, t token) bool {
	if t.kind != list {
		return false
	}
	p.clear(v)
	for n := 0; d.in.element(); n++ {
		if d.err != nil || !d.spend(p.elem.size) {
			d.skip(d.in.read())
			continue
		}
		if n == v.Cap() {
			v.Grow(max(n, 4))
		}
		v.SetLen(n + 1)
		d.value(p.elem, v.Index(n), d.in.read())
	}
	return true
}

func (d *decoder) setMap(p *plan, v reflect.Value, t token) bool {
	if t.kind != object {
		return false
	}
	const entryOverhead = 32
	p.clear(v)
	for key, ok := d.in.key(); ok; key, ok = d.in.key() {
		if d.err != nil || !d.spend(p.elem.size+entryOverhead) {
			d.skip(d.in.read())
			continue
		}
		name, elem := reflect.New(p.typ.Key()).Elem(), reflect.New(p.elem.typ).Elem()
		d.setString(nil, name, token{text, key})
		d.value(p.elem, elem, d.in.read())
		v.SetMapIndex(name, elem)
	}
	return true
}

func (d *decoder) setPointer(p *plan, v reflect.Value, t token) bool {
	if !d.spend(p.elem.size) {
		return false
	}
	v.Set(reflect.New(p.elem.typ))
	return p.elem.set(d, p.elem, v.Elem(), t)
}

func (d *decoder) setAny(_ *plan, v reflect.Value, t token) bool {
	if value := d.untyped(t); value != nil {
		v.Set(reflect.ValueOf(value))
	}
	return true
}

func (d *decoder) setByJSON(p *plan, v reflect.Value, t token) bool {
	data, err := json.Marshal(d.untyped(t))
	if err != nil || v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(data) != nil {
		d.fail(p.needs)
	}
	return true
}
