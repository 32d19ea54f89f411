// Package lossless tells whether the values of a type come back whole from encoding/json.
package lossless

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

var verdicts sync.Map // reflect.Type to error

// Check returns an error that names the first part of typ that JSON would drop or refuse. It trusts a type that
// has both of the JSON or the text methods, and whatever an any holds. A field tagged `json:"-"` is left out on purpose.
func Check(typ reflect.Type) error {
	verdict, known := verdicts.Load(typ)
	if !known {
		if err := (visited{}).check(typ); err != nil {
			verdict = fmt.Errorf("%s cannot be stored as JSON: %w", typ, err)
		}
		verdicts.Store(typ, verdict)
	}
	err, _ := verdict.(error)
	return err
}

// visited lets a type contain itself.
type visited map[reflect.Type]bool

func (seen visited) check(typ reflect.Type) error {
	if seen[typ] || isText(typ) || has[json.Marshaler](typ) && has[json.Unmarshaler](typ) {
		return nil
	}
	seen[typ] = true
	switch kind := typ.Kind(); {
	case kind == reflect.Struct:
		return seen.checkFields(typ)
	case kind == reflect.Map && !isKey(typ.Key()):
		return fmt.Errorf("a %s cannot be a map's key", typ.Key())
	case kind == reflect.Map, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Pointer:
		return seen.check(typ.Elem())
	case kind == reflect.Interface && typ.NumMethod() > 0:
		return errors.New("an interface cannot be read back")
	case kind == reflect.Chan, kind == reflect.Func, kind == reflect.UnsafePointer, reflect.Zero(typ).CanComplex():
		return fmt.Errorf("it has no form for a %s", kind)
	}
	return nil
}

func (seen visited) checkFields(typ reflect.Type) error {
	for field := range typ.Fields() {
		if field.Name == "_" || field.Tag.Get("json") == "-" {
			continue
		}
		if promoted := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !promoted {
			return fmt.Errorf("field %s would be lost: export it, or tag it `json:\"-\"`", field.Name)
		}
		if err := seen.check(field.Type); err != nil {
			return fmt.Errorf("in %s, %w", field.Name, err)
		}
	}
	return nil
}

func has[Methods any](typ reflect.Type) bool {
	return reflect.PointerTo(typ).Implements(reflect.TypeFor[Methods]())
}

func isText(typ reflect.Type) bool {
	return has[encoding.TextMarshaler](typ) && has[encoding.TextUnmarshaler](typ)
}

func isKey(typ reflect.Type) bool {
	zero := reflect.Zero(typ)
	return typ.Kind() == reflect.String || zero.CanInt() || zero.CanUint() || isText(typ)
}
