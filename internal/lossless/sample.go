package lossless

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// Reflection cannot see what a method does, so the checks here call it on a sample. A method may refuse the
// sample, or panic on it. That proves nothing, and Marshal then judges each value.

// checkPromoted refuses a struct that is written by the method of a field that it embeds, and has other fields.
func checkPromoted(typ reflect.Type) error {
	if typ.Kind() != reflect.Struct {
		return nil
	}
	defer func() { _ = recover() }()
	value := sample(typ)
	whole, err := json.Marshal(value.Addr().Interface())
	if err != nil {
		return nil
	}
	for embedded, part := range value.Fields() {
		if !embedded.Anonymous {
			continue
		}
		if alone, _ := json.Marshal(exposed(part).Addr().Interface()); !bytes.Equal(alone, whole) {
			continue
		}
		for other := range typ.Fields() {
			if other.Name != embedded.Name && other.IsExported() && !ignored(other) {
				return fmt.Errorf("field %s would be lost, since the embedded %s writes the whole struct: give that field a name", other.Name, embedded.Type)
			}
		}
	}
	return nil
}

// checkOneWay refuses a type that has a method to be written or one to be read, and needs the other too.
func checkOneWay(typ reflect.Type) error {
	defer func() { _ = recover() }()
	value, back := sample(typ), reflect.New(typ)
	data, err := json.Marshal(value.Addr().Interface())
	if err != nil {
		return nil
	}
	err = json.Unmarshal(data, back.Interface())
	_, wrongKind := errors.AsType[*json.UnmarshalTypeError](err)
	if wrongKind || err == nil && new(comparison).compare(value, back.Elem()) != nil {
		return fmt.Errorf("%s is not read as it is written: give it both MarshalJSON and UnmarshalJSON", typ)
	}
	return nil
}

// sample returns an addressable value whose exported parts are not zero, down to a few levels.
func sample(typ reflect.Type) reflect.Value {
	value := reflect.New(typ).Elem()
	fill(value, 4)
	return value
}

func fill(v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case depth == 0:
	case kind == reflect.Struct:
		for field, part := range v.Fields() {
			if !ignored(field) && (field.IsExported() || field.Anonymous) {
				fill(exposed(part), depth-1)
			}
		}
	case kind == reflect.Pointer && !canBeNil(v.Type().Elem()):
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth-1)
	case kind == reflect.String:
		v.SetString("1")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt(), v.CanUint(), v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}
