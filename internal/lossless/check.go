package lossless

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"sync"
)

// Check returns an error that names the first part of typ that JSON would drop or refuse, and the cure.
func Check(typ reflect.Type) error { return traitsOf(typ).err }

// traits is what a type alone tells of its values.
type traits struct {
	err error
	// doubtful says that some values may come back changed, and untyped that the type holds an any.
	doubtful, untyped bool
}

var known sync.Map // reflect.Type to traits

func traitsOf(typ reflect.Type) traits {
	if t, ok := known.Load(typ); ok {
		return t.(traits)
	}
	c := checker{seen: map[place]bool{}}
	if err := c.check(place{typ, true}); err != nil {
		c.err = fmt.Errorf("%s cannot be stored as JSON: %w", typ, err)
	}
	known.Store(typ, c.traits)
	return c.traits
}

// place is a type where it stands. JSON calls a method with a pointer receiver only on what is addressable,
// and a map's values are not.
type place struct {
	typ         reflect.Type
	addressable bool
}

type checker struct {
	traits
	seen map[place]bool // lets a type contain itself
}

func (c *checker) check(p place) error {
	if c.seen[p] {
		return nil
	}
	c.seen[p] = true
	pointer := reflect.PointerTo(p.typ)
	if !writes(pointer) && !reads(pointer) {
		return c.checkKind(p)
	}
	c.doubtful = true
	switch {
	case p.typ == reflect.TypeFor[big.Float]():
		return errors.New("a big.Float loses its precision: use a big.Rat or a string")
	case !p.addressable && writes(pointer) && !writes(p.typ):
		return fmt.Errorf("the methods of %s are not called on a map's values: use a pointer to it", p.typ)
	case writes(pointer) && reads(pointer):
		return checkPromoted(p.typ)
	}
	if err := c.checkKind(p); err != nil {
		return err
	}
	return checkOneWay(p.typ)
}

func (c *checker) checkKind(p place) error {
	switch kind := p.typ.Kind(); kind {
	case reflect.Struct:
		return c.checkFields(p, map[string]bool{}, map[reflect.Type]bool{})
	case reflect.Map:
		return cmp.Or(c.checkKey(p.typ.Key()), c.check(place{p.typ.Elem(), false}))
	case reflect.Array:
		return c.check(place{p.typ.Elem(), p.addressable})
	case reflect.Slice:
		return c.check(place{p.typ.Elem(), true})
	case reflect.Pointer:
		c.doubtful = c.doubtful || canBeNil(p.typ.Elem()) // a pointer to nil is written as nil
		return c.check(place{p.typ.Elem(), true})
	case reflect.Interface:
		if p.typ.NumMethod() > 0 {
			return errors.New("an interface cannot be read back: use a concrete type")
		}
		c.doubtful, c.untyped = true, true
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("it has no form for a %s", kind)
	default:
		c.doubtful = c.doubtful || p.typ == reflect.TypeFor[json.Number]()
	}
	return nil
}

// checkFields goes through embedded structs too, whose fields share the names of the outer one.
func (c *checker) checkFields(p place, names map[string]bool, embedded map[reflect.Type]bool) error {
	if embedded[p.typ] && p.typ.NumField() > 0 {
		return fmt.Errorf("%s is embedded twice, and one would be lost: give it a json name", p.typ)
	}
	embedded[p.typ] = true
	for field := range p.typ.Fields() {
		if ignored(field) {
			continue
		}
		if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
			return fmt.Errorf("field %s would be lost: export it, or tag it `json:\"-\"`", field.Name)
		}
		tag, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := place{field.Type, p.addressable}
		if field.Type.Kind() == reflect.Pointer {
			inner = place{field.Type.Elem(), true}
		}
		var err error
		switch name := cmp.Or(tag, field.Name); {
		case field.Anonymous && tag == "" && inner.typ.Kind() == reflect.Struct:
			c.doubtful = c.doubtful || inner.typ != field.Type // with every field omitted, it comes back nil
			err = c.checkFields(inner, names, embedded)
		case names[name]:
			return fmt.Errorf("two fields are named %q, and one would be lost: give it another json name", name)
		default:
			names[name] = true
			c.doubtful = c.doubtful || strings.Contains(options, "omitzero") // IsZero may say anything
			err = c.check(place{field.Type, p.addressable})
		}
		if err != nil {
			return fmt.Errorf("in %s, %w", field.Name, err)
		}
	}
	return nil
}

func (c *checker) checkKey(key reflect.Type) error {
	writes, reads := implements[encoding.TextMarshaler](key), implements[encoding.TextUnmarshaler](reflect.PointerTo(key))
	c.doubtful = c.doubtful || writes || reads
	zero := reflect.Zero(key)
	if key.Kind() == reflect.String || writes && reads || !writes && !reads && (zero.CanInt() || zero.CanUint()) {
		return nil
	}
	return fmt.Errorf("a %s cannot be a map's key: use a string or an integer", key)
}

func ignored(field reflect.StructField) bool {
	return field.Name == "_" || field.Tag.Get("json") == "-"
}

func canBeNil(typ reflect.Type) bool {
	kind := typ.Kind()
	return kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface
}

func implements[Methods any](typ reflect.Type) bool {
	return typ.Implements(reflect.TypeFor[Methods]())
}

func writes(typ reflect.Type) bool {
	return implements[json.Marshaler](typ) || implements[encoding.TextMarshaler](typ)
}

func reads(typ reflect.Type) bool {
	return implements[json.Unmarshaler](typ) || implements[encoding.TextUnmarshaler](typ)
}
