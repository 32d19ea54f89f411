package openfga

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// OpenFGA's limits.
const (
	maxObjectChars = 256
	maxUserBytes   = 512
	maxNameChars   = 50 // of a relation
)

// everyRelation in Type.Relations stands for them all.
const everyRelation = "*"

// Type says which tuples a synced entity owns: those on the object "{Name}:{the record's ID}" that have one of Relations.
type Type struct {
	// Name is the type in the authorization model.
	Name string
	// Entity is the synced entity's name, by default Name. Two entities can own different relations of one type.
	Entity string
	// Relations are owned: a tuple of theirs that Build does not state is deleted, whoever wrote it.
	// "*" stands for every relation that is not in Except.
	Relations []string
	// Except names the relations that someone else writes, for use with "*".
	Except []string
}

func (t Type) entity() string { return cmp.Or(t.Entity, t.Name) }

func (t Type) ownsAll() bool { return slices.Contains(t.Relations, everyRelation) }

func (t Type) owns(relation string) bool {
	return (t.ownsAll() || slices.Contains(t.Relations, relation)) && !slices.Contains(t.Except, relation)
}

// object returns a record's object, and whether OpenFGA can hold tuples on it.
func (t Type) object(id string) (string, bool) {
	object := t.Name + ":" + id
	return object, validID(id) && utf8.RuneCountInString(object) <= maxObjectChars
}

// judge returns why a statement cannot be written, as far as that shows without the model.
func (t Type) judge(s statement) error {
	if s.Invalid != "" {
		return errors.New(s.Invalid)
	}
	for _, stated := range s.Tuples {
		if !t.owns(stated.Relation) {
			return fmt.Errorf("the entity %s does not own the relation %s: add it to its Type's Relations", t.entity(), stated.Relation)
		}
	}
	return nil
}

func (t Type) overlaps(other Type) bool {
	both := func(relation string) bool { return t.owns(relation) && other.owns(relation) }
	return t.Name == other.Name && slices.ContainsFunc(slices.Concat(t.Relations, other.Relations), both)
}

func checkTypes(types []Type) error {
	if len(types) == 0 {
		return errors.New("Config.Types needs a Type for each entity that has tuples")
	}
	for i, t := range types {
		if !validID(t.Name) || len(t.Relations) == 0 {
			return fmt.Errorf("the Type %q needs a Name from the model, and the Relations that it owns", t.Name)
		}
		for _, relation := range slices.Concat(t.Relations, t.Except) {
			if relation != everyRelation && !validRelation(relation) {
				return fmt.Errorf("the Type %q has the relation %q: give each relation's bare name", t.Name, relation)
			}
		}
		for _, earlier := range types[:i] {
			if earlier.entity() == t.entity() {
				return fmt.Errorf("the entity %q has two Types: a record is one object", t.entity())
			}
			if earlier.overlaps(t) {
				return fmt.Errorf("the entities %q and %q own the same relation of %s, and would delete each other's tuples", earlier.entity(), t.entity(), t.Name)
			}
		}
	}
	return nil
}

const needsID = `an ID that is not "*" and has no white space, control character, ":" or "#"`

// validID keeps text from being read as a wildcard, a userset or another type.
func validID(id string) bool {
	return id != "" && id != "*" && utf8.ValidString(id) && !strings.ContainsFunc(id, func(r rune) bool {
		return r == ':' || r == '#' || r == ' ' || unicode.IsControl(r)
	})
}

func validRelation(name string) bool {
	return validID(name) && !strings.Contains(name, "@") && utf8.RuneCountInString(name) <= maxNameChars
}
