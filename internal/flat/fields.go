package flat

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fields is the part of a plan that describes a struct.
type fields struct {
	named      map[string]*field
	folded     map[string]*field // by the name in any letter case
	untagged   []*field
	required   []*field
	containers []*field // those whose absent value is more than zero
	embedded   [][]int  // embedded pointers, outermost first; they are always allocated
}

type field struct {
	name        string
	index       []int
	number      int // from 0, within the struct
	plan        *plan
	requiredBit uint64
	lenient     bool
	deleted     bool
}

// field matches a key as encoding/json does: exactly, or else with the first field that has it in any letter case.
func (s *fields) field(key []byte) (f *field, exact bool) {
	if f := s.named[string(key)]; f != nil {
		return f, true
	}
	var room [64]byte
	return s.folded[string(fold(room[:0], key))], false
}

// fold appends the one spelling of all names that bytes.EqualFold takes for the same.
func fold(out, name []byte) []byte {
	for _, r := range string(name) {
		if r >= utf8.RuneSelf {
			for unicode.SimpleFold(r) > r {
				r = unicode.SimpleFold(r)
			}
			r = unicode.SimpleFold(r) // past the greatest comes the least
		} else if 'a' <= r && r <= 'z' {
			r -= 'a' - 'A'
		}
		out = utf8.AppendRune(out, r)
	}
	return out
}

// planFields goes breadth first, so that an outer field hides an embedded one.
func (known planner) planFields(p *plan) error {
	p.named, p.folded = map[string]*field{}, map[string]*field{}
	visited := map[reflect.Type]bool{p.typ: true}
	for queue := fieldsOf(p.typ, nil); len(queue) > 0; queue = queue[1:] {
		sf := queue[0]
		name, _, _ := strings.Cut(sf.Tag.Get("json"), ",")
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case sf.Tag.Get("json") == "-" || sf.Tag.Get("ratchet") == "-":
		case sf.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			if visited[inner] {
				continue
			}
			visited[inner] = true
			if inner != sf.Type {
				if !sf.IsExported() {
					return fmt.Errorf("the embedded pointer %s is not exported", sf.Name)
				}
				p.embedded = append(p.embedded, sf.Index)
				p.size += int(inner.Size())
			}
			queue = append(queue, fieldsOf(inner, sf.Index)...)
		case sf.IsExported():
			if err := known.addField(p, sf, name); err != nil {
				return fmt.Errorf("field %s: %w", sf.Name, err)
			}
		case sf.Tag.Get("ratchet") != "":
			return fmt.Errorf("field %s has a ratchet tag, but is not exported", sf.Name)
		}
	}
	return nil
}

func fieldsOf(typ reflect.Type, outer []int) []reflect.StructField {
	all := slices.Collect(typ.Fields())
	for i := range all {
		all[i].Index = slices.Concat(outer, all[i].Index)
	}
	return all
}

func (known planner) addField(p *plan, sf reflect.StructField, name string) (err error) {
	f := &field{name: name, index: sf.Index, number: len(p.named)}
	if name == "" {
		f.name = sf.Name
	}
	if other := p.named[f.name]; other != nil {
		if len(other.index) == len(f.index) {
			return fmt.Errorf("another field is also named %s", f.name)
		}
		return nil
	}
	if f.plan, err = known.plan(sf.Type); err != nil {
		return err
	}
	p.named[f.name] = f
	if name == "" {
		p.untagged = append(p.untagged, f)
	}
	folded := string(fold(nil, []byte(f.name)))
	if other := p.folded[folded]; other == nil || slices.Compare(f.index, other.index) < 0 {
		p.folded[folded] = f
	}
	if kind := sf.Type.Kind(); kind == reflect.Slice || kind == reflect.Map || kind == reflect.Struct {
		p.containers = append(p.containers, f)
	}
	return p.applyOptions(f, sf.Tag.Get("ratchet"))
}

func (s *fields) applyOptions(f *field, tag string) error {
	for option := range strings.SplitSeq(tag, ",") {
		switch option = strings.TrimSpace(option); option {
		case "":
		case "required":
			if f.requiredBit = 1 << len(s.required); f.requiredBit == 0 {
				return errors.New("a struct can have at most 64 required fields")
			}
			s.required = append(s.required, f)
		case "lenient":
			f.lenient = true
		case "deleted":
			f.deleted = true
		default:
			return fmt.Errorf("unknown ratchet tag option %q; use required, lenient, deleted or -", option)
		}
	}
	return nil
}
