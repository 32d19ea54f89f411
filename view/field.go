package view

import (
	"encoding/json"
	"reflect"

	"github.com/ratchet/ratchet/internal/lossless"
)

// Field is a part of a model that changes on its own, with the version of the event that last changed it.
// T is stored as JSON, so New refuses one with unexported fields. The zero Field is one that no event has touched;
// returned from a handler, it leaves the stored field as it is.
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
	data, touched, err := f.encode()
	if err != nil || !touched {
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

// anyField is a *Field of any type. Nil data stands for a cleared field.
type anyField interface {
	encode() (data []byte, touched bool, err error)
	decode(version int64, data []byte) error
	valueType() reflect.Type
}

func (*Field[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

func (f *Field[T]) encode() (data []byte, touched bool, err error) {
	if f.state == set {
		data, err = lossless.Marshal(f.value)
	}
	return data, f.state != untouched, err
}

func (f *Field[T]) decode(version int64, data []byte) error {
	*f = Field[T]{version: version, state: cleared}
	if data == nil {
		return nil
	}
	f.state = set
	return lossless.Unmarshal(data, &f.value)
}
