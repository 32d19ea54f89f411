package view

import (
	"encoding/json"
	"reflect"

	"github.com/ratchet/ratchet/internal/lossless"
)

// Field is a part of a model that changes on its own, with the version of the event that last changed it.
// The zero Field is one that no event has touched; returned from a handler, it leaves the stored field as it is.
//
// A value is stored as JSON, and comes back exactly or is refused: New refuses a T that JSON cannot hold, such as
// one with unexported fields, and an event whose value would come back changed is a dead letter.
// A number in an any comes back as a json.Number.
type Field[T any] struct {
	value   T
	version int64
	state   fieldState
}

type fieldState uint8

const (
	untouched fieldState = iota
	set
	cleared
)

// Set returns a field that holds value. A zero or nil value is a value too.
func Set[T any](value T) Field[T] { return Field[T]{value: value, state: set} }

// Clear returns a field whose value is taken away. It keeps a version, so an older event cannot set it again.
func Clear[T any]() Field[T] { return Field[T]{state: cleared} }

// Value returns the field's value, or the zero T if it is cleared or was never set.
func (f Field[T]) Value() T { return f.value }

// IsSet reports whether the field holds a value.
func (f Field[T]) IsSet() bool { return f.state == set }

// Version returns the version of the event that set or cleared the field, or 0 if none has.
func (f Field[T]) Version() int64 { return f.version }

// Equal reports whether two fields have the same version and deeply equal values. Package cmp uses it.
func (f Field[T]) Equal(other Field[T]) bool { return reflect.DeepEqual(f, other) }

type fieldJSON struct {
	Version int64           `json:"version"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// MarshalJSON writes {"version":7,"data":…}. A cleared field has no data, and an untouched one is null.
func (f Field[T]) MarshalJSON() ([]byte, error) {
	data, err := f.encode()
	if err != nil || f.state == untouched {
		return []byte("null"), err
	}
	return json.Marshal(fieldJSON{f.version, data})
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (f *Field[T]) UnmarshalJSON(text []byte) error {
	var stored *fieldJSON
	if err := json.Unmarshal(text, &stored); err != nil || stored == nil {
		return err
	}
	return f.decode(stored.Version, stored.Data)
}

func (*Field[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

func (f *Field[T]) assign(name string, to []assignment) ([]assignment, error) {
	if f.state == untouched {
		return to, nil
	}
	data, err := f.encode()
	return append(to, assignment{place{field: name}, data}), err
}

func (f *Field[T]) fill(name string, from *state) error {
	stored, ok := from.get(place{field: name})
	if !ok {
		return nil
	}
	return f.decode(stored.Version, stored.Data)
}

// encode returns nil for a field that holds no value.
func (f *Field[T]) encode() ([]byte, error) {
	if f.state != set {
		return nil, nil
	}
	return lossless.Marshal(f.value)
}

func (f *Field[T]) decode(version int64, data []byte) error {
	*f = Field[T]{version: version, state: cleared}
	if data == nil {
		return nil
	}
	f.state = set
	return lossless.Unmarshal(data, &f.value)
}
