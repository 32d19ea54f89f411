package view

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/lossless"
)

// schema finds the fields of the model type M by their stored names.
type schema[M any] []member

type member struct {
	name  string
	index int
}

// assignment is what an event does to one field. Nil data clears it.
type assignment struct {
	name string
	data []byte
}

func newSchema[M any]() (schema[M], error) {
	model := reflect.TypeFor[M]()
	if model.Kind() != reflect.Struct {
		return nil, fmt.Errorf("the model %s must be a struct of view.Field values", model)
	}
	var s schema[M]
	for field := range model.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name := cmp.Or(tag, field.Name)
		switch {
		case tag == "-":
			continue
		case !field.IsExported() || !isField(field.Type):
			return nil, fmt.Errorf("%s.%s must be an exported view.Field, or be tagged `json:\"-\"`", model, field.Name)
		case slices.ContainsFunc(s, func(m member) bool { return m.name == name }):
			return nil, fmt.Errorf("%s has two fields named %q", model, name)
		}
		m := member{name, field.Index[0]}
		if err := lossless.Check(m.in(new(M)).valueType()); err != nil {
			return nil, fmt.Errorf("%s.%s: %w", model, field.Name, err)
		}
		s = append(s, m)
	}
	return s, nil
}

// isField is false of a struct that embeds a Field, whose other members would be lost.
func isField(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[anyField]()) && t.PkgPath() == reflect.TypeFor[member]().PkgPath()
}

func (m member) in(model any) anyField {
	field, _ := reflect.TypeAssert[anyField](reflect.ValueOf(model).Elem().Field(m.index).Addr())
	return field
}

// assignments returns the fields that a handler set or cleared.
func (s schema[M]) assignments(patch *M) ([]assignment, error) {
	var out []assignment
	for _, m := range s {
		data, touched, err := m.in(patch).encode()
		switch {
		case err != nil:
			return nil, fmt.Errorf("field %s: %w", m.name, err)
		case touched:
			out = append(out, assignment{m.name, data})
		}
	}
	return out, nil
}

// fill sets the model's fields from stored ones. It ignores those that M does not have.
func (s schema[M]) fill(model *M, stored map[string]slot) error {
	for _, m := range s {
		if field, ok := stored[m.name]; ok {
			if err := m.in(model).decode(field.Version, field.Data); err != nil {
				return fmt.Errorf("stored field %s no longer fits its type: %w", m.name, err)
			}
		}
	}
	return nil
}
