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

// part is a *Field or a *Map of any type.
type part interface {
	valueType() reflect.Type
	// assign appends what a handler did to the part.
	assign(name string, to []assignment) ([]assignment, error)
	fill(name string, from *state) error
}

// assignment is what an event does to one field, or to one key of a Map. Nil data clears it.
type assignment struct {
	place
	data []byte
}

func newSchema[M any]() (schema[M], error) {
	model := reflect.TypeFor[M]()
	if model.Kind() != reflect.Struct {
		return nil, fmt.Errorf("the model %s must be a struct of view.Field and view.Map values", model)
	}
	var s schema[M]
	for field := range model.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name := cmp.Or(tag, field.Name)
		switch {
		case tag == "-":
			continue
		case !field.IsExported() || !isPart(field.Type):
			return nil, fmt.Errorf("%s.%s must be an exported view.Field or view.Map, or be tagged `json:\"-\"`", model, field.Name)
		case strings.HasSuffix(name, entriesSuffix) || strings.HasSuffix(name, removedSuffix):
			return nil, fmt.Errorf("%s.%s needs another name: %q is how a view.Map is stored", model, field.Name, name)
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

// isPart is false of a struct that embeds a Field, whose other members would be lost.
func isPart(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[part]()) && t.PkgPath() == reflect.TypeFor[member]().PkgPath()
}

func (m member) in(model any) part {
	field, _ := reflect.TypeAssert[part](reflect.ValueOf(model).Elem().Field(m.index).Addr())
	return field
}

// assignments returns what a handler set or cleared.
func (s schema[M]) assignments(patch *M) (all []assignment, err error) {
	for _, m := range s {
		if all, err = m.in(patch).assign(m.name, all); err != nil {
			return nil, fmt.Errorf("field %s: %w", m.name, err)
		}
	}
	return all, nil
}

// fill sets the model's fields from stored ones. It ignores those that M does not have.
func (s schema[M]) fill(model *M, from *state) error {
	for _, m := range s {
		if err := guard(func() error { return m.in(model).fill(m.name, from) }); err != nil {
			return fmt.Errorf("%w: field %s no longer fits its type (%s): give the field a new name, and rebuild", ErrUnreadable, m.name, err.Error())
		}
	}
	return nil
}
