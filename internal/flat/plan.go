package flat

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
	"time"
)

const needsJSON = "needs a value that JSON can hold"

// plan is how to fill one Go type, from either format.
type plan struct {
	typ   reflect.Type
	size  int
	needs string
	// set reports false, having read nothing past t, if t is of the wrong kind.
	set   func(d *decoder, p *plan, v reflect.Value, t token) bool
	elem  *plan         // of a slice, map or pointer
	empty reflect.Value // of a slice
	// takesObject and takesEmpty say whether set can store an object, and "".
	takesObject, takesEmpty bool
	fields
}

var plans sync.Map // reflect.Type to *plan

func planFor(typ reflect.Type) (*plan, error) {
	if p, ok := plans.Load(typ); ok {
		return p.(*plan), nil
	}
	p, err := planner{}.plan(typ)
	if err != nil {
		return nil, fmt.Errorf("cannot decode into %s: %w", typ, err)
	}
	plans.Store(typ, p)
	return p, nil
}

// planner holds the plans under way, so that a type may contain itself.
type planner map[reflect.Type]*plan

func (known planner) plan(typ reflect.Type) (*plan, error) {
	if p := known[typ]; p != nil {
		return p, nil
	}
	p := &plan{typ: typ, size: int(typ.Size())}
	known[typ] = p
	if p.planScalar() {
		return p, nil
	}
	var err error
	switch kind := typ.Kind(); {
	case kind == reflect.Struct:
		p.set, p.needs, p.takesObject = (*decoder).setStruct, "needs an object", true
		err = known.planFields(p)
	case kind == reflect.Slice:
		p.set, p.needs, p.empty = (*decoder).setSlice, "needs a list", reflect.MakeSlice(typ, 0, 0)
		p.elem, err = known.plan(typ.Elem())
	case kind == reflect.Map && typ.Key().Kind() == reflect.String:
		p.set, p.needs, p.takesObject = (*decoder).setMap, "needs an object", true
		p.elem, err = known.plan(typ.Elem())
	case kind == reflect.Pointer:
		p.set, p.needs = (*decoder).setPointer, "needs an object"
		if p.elem, err = known.plan(typ.Elem()); err == nil {
			p.needs, p.takesObject, p.takesEmpty = p.elem.needs, p.elem.takesObject, p.elem.takesEmpty
		}
	default:
		err = fmt.Errorf(`type %s is not supported; tag the field ratchet:"-" or bring a decoder`, typ)
	}
	return p, err
}

func (p *plan) planScalar() bool {
	zero, pointer := reflect.Zero(p.typ), reflect.PointerTo(p.typ)
	switch kind := p.typ.Kind(); {
	case p.typ == reflect.TypeFor[time.Time]():
		p.set, p.needs = (*decoder).setByText, "needs an RFC 3339 time"
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		p.set, p.needs = (*decoder).setByText, "needs text that is a valid "+p.typ.String()
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		p.set, p.needs = (*decoder).setByJSON, "needs a valid "+p.typ.String()
		p.takesObject, p.takesEmpty = true, true
	case kind == reflect.String:
		p.set, p.needs, p.takesEmpty = (*decoder).setString, "needs text", true
	case kind == reflect.Bool:
		p.set, p.needs = (*decoder).setBool, "needs a bool: true or false"
	case zero.CanInt():
		p.set, p.needs = (*decoder).setInt, "needs a whole number that fits an "+kind.String()
	case zero.CanUint():
		p.set, p.needs = (*decoder).setUint, "needs a whole number that fits a "+kind.String()
	case zero.CanFloat():
		p.set, p.needs = (*decoder).setFloat, "needs a finite number"
	case kind == reflect.Slice && p.typ.Elem().Kind() == reflect.Uint8:
		p.set, p.needs = (*decoder).setBytes, "needs binary or base64 text"
	case kind == reflect.Interface && p.typ.NumMethod() == 0:
		p.set, p.needs = (*decoder).setAny, needsJSON
		p.takesObject, p.takesEmpty = true, true
	}
	return p.set != nil
}

// zero makes v zero, but for the embedded pointers that lead to its fields.
func (p *plan) zero(v reflect.Value) {
	v.SetZero()
	for _, index := range p.embedded {
		pointer := v.FieldByIndex(index)
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
}

// clear gives v the value that stands for absent.
func (p *plan) clear(v reflect.Value) {
	switch {
	case p.empty.IsValid():
		v.Set(p.empty)
	case p.elem != nil && v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(p.typ))
	default:
		p.zero(v)
		for _, f := range p.containers {
			f.plan.clear(v.FieldByIndex(f.index))
		}
	}
}
