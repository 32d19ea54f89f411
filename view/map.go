package view

import (
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"
)

// Map is a part of a model that has a [Field], and so a version, for each key: an order's line items, say.
//
// A handler returns the keys that its event touches, with [Set] to add or change one and [Clear] to remove it.
// Other keys stay as they are. A reader gets only the keys that hold a value. A key is any UTF-8 text.
type Map[V any] map[string]Field[V]

// All returns the values, in the order of their keys.
func (m Map[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if field := m[key]; field.IsSet() && !yield(key, field.value) {
				return
			}
		}
	}
}

func (*Map[V]) valueType() reflect.Type { return reflect.TypeFor[V]() }

func (m *Map[V]) assign(name string, to []assignment) ([]assignment, error) {
	for key, field := range *m {
		if !utf8.ValidString(key) {
			return nil, errors.New("a key is not valid UTF-8")
		}
		data, err := field.encode()
		if err != nil {
			return nil, err
		}
		if field.state != untouched {
			to = append(to, assignment{place{field: name, keyed: true, key: key}, data})
		}
	}
	return to, nil
}

func (m *Map[V]) fill(name string, from *state) error {
	for key, stored := range from.keyed[name] {
		if stored.Data == nil {
			continue
		}
		var field Field[V]
		if err := field.decode(stored.Version, stored.Data); err != nil {
			return err
		}
		if *m == nil {
			*m = Map[V]{}
		}
		(*m)[key] = field
	}
	return nil
}
