package openfga

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Tuples are some of an object's tuples, for [Store.Put]. The zero value is none.
type Tuples struct {
	statement statement
	// mistake is the program's, where statement.Invalid is the record's.
	mistake error
}

var (
	errBadNames     = errors.New(`a grant needs a relation such as "viewer", and a user type such as "user" or "group#member"`)
	errBadCondition = errors.New("a condition needs a name, and a context that is nil or a JSON object")
)

// Grant gives relation to each of ids. userType is written as in the model: "user" for users, "folder" for
// a parent object, "group#member" for the members of groups. An empty ID is left out.
//
// An ID is only ever an ID: one that OpenFGA would read as a wildcard, a userset or another type is invalid.
func Grant(relation, userType string, ids ...string) Tuples {
	kind, userset, isUserset := strings.Cut(userType, "#")
	if !validRelation(relation) || !validID(kind) || isUserset && !validRelation(userset) {
		return Tuples{mistake: errBadNames}
	}
	var granted statement
	for _, id := range ids {
		switch user := kind + ":" + id + userType[len(kind):]; {
		case id == "":
		case !validID(id):
			granted.Invalid = fmt.Sprintf("each %s of relation %s needs %s", userType, relation, needsID)
		case len(user) > maxUserBytes:
			granted.Invalid = fmt.Sprintf("a %s of relation %s is over OpenFGA's limit of %d bytes", userType, relation, maxUserBytes)
		default:
			granted.Tuples = append(granted.Tuples, tuple{Relation: relation, User: user})
		}
	}
	return Tuples{statement: granted}
}

// GrantAll gives relation to everyone of a type, as the user "{userType}:*".
func GrantAll(relation, userType string) Tuples {
	if !validRelation(relation) || !validID(userType) {
		return Tuples{mistake: errBadNames}
	}
	return Tuples{statement: statement{Tuples: []tuple{{Relation: relation, User: userType + ":*"}}}}
}

// If returns the tuples with a condition of the model. context is nil, or a struct or map with those of the
// condition's parameters that are stored with each tuple.
func (t Tuples) If(condition string, context any) Tuples {
	var fields map[string]any
	data, err := json.Marshal(context)
	if condition == "" || err != nil || json.Unmarshal(data, &fields) != nil {
		return Tuples{mistake: errBadCondition}
	}
	tuples, encoded := slices.Clone(t.statement.Tuples), encodeContext(fields)
	for i := range tuples {
		tuples[i].Condition, tuples[i].Context = condition, encoded
	}
	t.statement.Tuples = tuples
	return t
}

// encode gives the same bytes for the same tuples in any order, so that a change of order sends nothing.
func encode(groups []Tuples) ([]byte, error) {
	var all statement
	for _, group := range groups {
		if group.mistake != nil {
			return nil, group.mistake
		}
		all.add(group.statement)
	}
	all.normalize()
	return json.Marshal(all)
}
