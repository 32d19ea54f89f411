package lossless

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"
)

// comparison finds where a value and what was read back of it differ.
type comparison struct {
	// private is set within a type that marshals itself, whose pointers may form cycles.
	private bool
	seen    map[[2]uintptr]bool
}

// compare takes two addressable values of one type.
func (c *comparison) compare(a, b reflect.Value) error {
	typ := a.Type()
	pointer := reflect.PointerTo(typ)
	if typ == reflect.TypeFor[json.RawMessage]() {
		return changedUnless(a.Len() == 0 || EqualJSON(a.Bytes(), b.Bytes()), typ)
	}
	if pointer.NumMethod() == 0 || !c.private && !writes(pointer) {
		return c.compareKind(a, b)
	}
	if equal, ok := askEqual(a, b); ok {
		return changedUnless(equal, typ)
	}
	if c.private {
		return c.compareKind(a, b)
	}
	if (&comparison{private: true}).compareKind(a, b) != nil {
		return fmt.Errorf("a %s comes back changed: mend its marshalling, or give it an Equal method if nothing that matters is lost", typ)
	}
	return nil
}

func (c *comparison) compareKind(a, b reflect.Value) error {
	switch a.Kind() {
	case reflect.Struct:
		for i := range a.NumField() {
			field := a.Type().Field(i)
			if ignored(field) {
				continue
			}
			if err := c.compare(exposed(a.Field(i)), exposed(b.Field(i))); err != nil {
				return fmt.Errorf("in %s, %w", field.Name, err)
			}
		}
	case reflect.Slice, reflect.Array:
		err := changedUnless(a.Len() == b.Len(), a.Type())
		for i := 0; err == nil && i < a.Len(); i++ {
			err = c.compare(a.Index(i), b.Index(i))
		}
		return err
	case reflect.Map:
		return c.compareMaps(a, b)
	case reflect.Pointer:
		if a.IsNil() != b.IsNil() {
			return fmt.Errorf("a %s points to what is written as nothing: make it nil", a.Type())
		}
		if !a.IsNil() && !c.visited(a, b) {
			return c.compare(a.Elem(), b.Elem())
		}
	case reflect.Interface:
		return c.compareAny(a.Elem(), b.Elem())
	case reflect.Func, reflect.Chan: // they hold no data
	case reflect.String:
		if a.String() != b.String() && !utf8.ValidString(a.String()) {
			return errors.New("a string is not valid UTF-8: use a []byte")
		}
		fallthrough
	default:
		return changedUnless(a.Equal(b), a.Type())
	}
	return nil
}

func (c *comparison) visited(a, b reflect.Value) bool {
	if !c.private {
		return false
	}
	if c.seen == nil {
		c.seen = map[[2]uintptr]bool{}
	}
	pair := [2]uintptr{a.Pointer(), b.Pointer()}
	visited := c.seen[pair] || pair[0] == pair[1]
	c.seen[pair] = true
	return visited
}

func (c *comparison) compareMaps(a, b reflect.Value) error {
	entries := make(map[any][2]reflect.Value, b.Len())
	for key, value := range b.Seq2() {
		entries[written(key)] = [2]reflect.Value{key, value}
	}
	for key, value := range a.Seq2() {
		back, ok := entries[written(key)]
		if !ok || a.Len() != b.Len() || c.compare(addressable(key), addressable(back[0])) != nil {
			return fmt.Errorf("a key of a %s comes back changed, or is not valid UTF-8", a.Type())
		}
		if err := c.compare(addressable(value), addressable(back[1])); err != nil {
			return err
		}
	}
	return nil
}

// written returns a map's key as JSON has it: two times can be equal without being ==.
func written(key reflect.Value) any {
	if marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](key); ok && key.Kind() != reflect.String {
		text, _ := marshaler.MarshalText() // it has just worked
		return string(text)
	}
	return key.Interface()
}

// compareAny takes what two interfaces hold. A value that comes back as another type must have the same JSON,
// and that JSON must hold all of it.
func (c *comparison) compareAny(a, b reflect.Value) error {
	if !a.IsValid() {
		return changedUnless(!b.IsValid(), reflect.TypeFor[any]())
	}
	var back any
	if b.IsValid() {
		if a.Type() == b.Type() {
			return c.compare(addressable(a), addressable(b))
		}
		back = b.Interface()
	}
	data, err := json.Marshal(a.Interface())
	again, _ := json.Marshal(back) // if it fails, they differ
	if err != nil || !EqualJSON(data, again) {
		return changedUnless(false, a.Type())
	}
	if err := readBack(addressable(a), data); err != nil {
		return fmt.Errorf("an any holds a %s: %w", a.Type(), err)
	}
	return nil
}

// askEqual uses a method Equal or Cmp that takes a value of the same type, or a pointer to one.
func askEqual(a, b reflect.Value) (equal, ok bool) {
	for _, name := range []string{"Equal", "Cmp"} {
		method := a.Addr().MethodByName(name)
		if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 {
			continue
		}
		for _, other := range []reflect.Value{b, b.Addr()} {
			if method.Type().In(0) == other.Type() {
				answer := method.Call([]reflect.Value{other})[0].Interface()
				return answer == true || answer == 0, true
			}
		}
	}
	return false, false
}

func changedUnless(same bool, typ reflect.Type) error {
	if same {
		return nil
	}
	return fmt.Errorf("a %s comes back changed", typ)
}

func addressable(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// exposed lets the methods of an addressable, unexported field be called.
func exposed(field reflect.Value) reflect.Value {
	if field.CanInterface() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
