// Package lossless stores a user's value as JSON so that it comes back exactly, or refuses it.
// [Check] refuses a type before any work is done, and [Marshal] what only a value can show. No error holds a value.
//
// "Exactly" allows for what JSON cannot say. A field tagged `json:"-"` is left out, omitempty makes an empty slice
// or map nil, and an any comes back as maps, slices, strings, bools and json.Number. A type with its own
// marshalling is compared by its Equal or Cmp method if it has one, and otherwise field by field.
package lossless

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// MaxNesting is the limit of the JSON decoders.
const MaxNesting = 10_000

// Marshal returns the JSON of a value that [Unmarshal] gives back exactly. No retry cures its errors,
// which include that of [Check].
func Marshal[T any](value T) ([]byte, error) { return marshal(reflect.ValueOf(&value)) }

// Unmarshal reads what [Marshal] wrote.
func Unmarshal[T any](data []byte, into *T) error { return unmarshal(data, reflect.ValueOf(into)) }

// marshal takes a pointer, or else methods with pointer receivers would not be called.
func marshal(pointer reflect.Value) ([]byte, error) {
	typ := pointer.Type().Elem()
	traits := traitsOf(typ)
	if traits.err != nil {
		return nil, traits.err
	}
	data, err := json.Marshal(pointer.Interface())
	switch {
	case err != nil:
		err = describe(err)
	case tooDeep(data):
		err = errors.New("it is nested too deeply")
	case traits.doubtful || bytes.Contains(data, []byte(`\ufffd`)): // which is what invalid UTF-8 becomes
		err = readBack(pointer.Elem(), data)
	}
	if err != nil {
		return nil, fmt.Errorf("this %s cannot be stored as JSON: %w", typ, err)
	}
	return data, nil
}

func unmarshal(data []byte, pointer reflect.Value) error {
	// Only a Decoder keeps the digits of a number in an any. It is slower, and ignores what follows the value.
	if !traitsOf(pointer.Type().Elem()).untyped || !json.Valid(data) {
		return describe(json.Unmarshal(data, pointer.Interface()))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return describe(decoder.Decode(pointer.Interface()))
}

// readBack returns how the value in data differs from the one that it was made of.
func readBack(value reflect.Value, data []byte) error {
	back := reflect.New(value.Type())
	if err := unmarshal(data, back); err != nil {
		return fmt.Errorf("it cannot be read back: %w", err)
	}
	return new(comparison).compare(value, back.Elem())
}

// tooDeep reports whether a value would pass MaxNesting once it is inside a stored record.
func tooDeep(data []byte) bool {
	const margin = 16
	return len(data) > MaxNesting &&
		!json.Valid(slices.Concat(bytes.Repeat([]byte("["), margin), data, bytes.Repeat([]byte("]"), margin)))
}

// describe names the cause and leaves out the value, which the error's own text may quote.
func describe(err error) error {
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		got, _, _ := strings.Cut(wrong.Value, " ")
		return errors.New(strings.TrimSpace(fmt.Sprintf("%s has a JSON %s that does not fit %s", wrong.Field, got, wrong.Type)))
	}
	if failed, ok := errors.AsType[*json.MarshalerError](err); ok {
		return fmt.Errorf("the marshalling method of %s failed", failed.Type)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d", syntax.Offset)
	}
	if unsupported, ok := errors.AsType[*json.UnsupportedTypeError](err); ok {
		return fmt.Errorf("it has no form for a %s", unsupported.Type)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errors.New("it holds NaN, an infinity or a cycle")
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("a time is not in RFC 3339 form")
	}
	return fmt.Errorf("a value was refused by its type (%T)", err)
}
