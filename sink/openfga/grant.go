package openfga

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Tuples are some of an object's tuples, for [Store.Put]. The zero value is none.
type Tuples struct {
	relation           string
	users              []string
	condition, context string
	err                error
}

// Grant gives relation to each of ids. userType is written as in the model: "user" for users, "folder" for
// a parent object, "group#member" for the members of groups. An empty ID is left out.
//
// An ID is only ever an ID: one that OpenFGA would read as a wildcard, a userset or another type makes Put fail.
func Grant(relation, userType string, ids ...string) Tuples {
	kind, userset, isUserset := strings.Cut(userType, "#")
	if !validRelation(relation) || !validID(kind) || isUserset && !validRelation(userset) {
		return Tuples{err: errBadNames}
	}
	granted := Tuples{relation: relation}
	for _, id := range ids {
		if id == "" {
			continue
		}
		user := kind + ":" + id + userType[len(kind):]
		if !validID(id) {
			return Tuples{err: fmt.Errorf("each %s of relation %s needs %s", userType, relation, needsID)}
		}
		if len(user) > maxUserBytes {
			return Tuples{err: fmt.Errorf("a %s of relation %s is over OpenFGA's limit of %d bytes", userType, relation, maxUserBytes)}
		}
		granted.users = append(granted.users, user)
	}
	return granted
}

// GrantAll gives relation to everyone of a type, as the user "{userType}:*".
func GrantAll(relation, userType string) Tuples {
	if !validRelation(relation) || !validID(userType) {
		return Tuples{err: errBadNames}
	}
	return Tuples{relation: relation, users: []string{userType + ":*"}}
}

var errBadNames = errors.New(`a grant needs a relation such as "viewer", and a user type such as "user" or "group#member"`)

// If returns the tuples with a condition of the model. context is nil, or a struct or map with those of the
// condition's parameters that are stored with each tuple.
func (t Tuples) If(condition string, context any) Tuples {
	if t.err != nil {
		return t
	}
	var fields map[string]any
	data, err := json.Marshal(context)
	if condition == "" || err != nil || json.Unmarshal(data, &fields) != nil {
		return Tuples{err: fmt.Errorf("the condition of relation %s needs a name, and a context that is nil or a JSON object", t.relation)}
	}
	t.condition, t.context = condition, encodeContext(fields)
	return t
}

// encode gives the same bytes for the same tuples in any order, so that a change of order sends nothing.
func encode(groups []Tuples) ([]byte, error) {
	var tuples []tuple
	for _, group := range groups {
		if group.err != nil {
			return nil, group.err
		}
		for _, user := range group.users {
			tuples = append(tuples, tuple{group.relation, user, group.condition, group.context})
		}
	}
	tuples, err := normalize(tuples)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tuples)
}
