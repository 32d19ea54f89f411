package openfga

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/openfga/go-sdk"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// tuple is one of an object's tuples. Equal tuples are ==.
type tuple struct {
	Relation  string `json:"relation"`
	User      string `json:"user"`
	Condition string `json:"condition,omitempty"`
	// Context is the condition's, from encodeContext.
	Context string `json:"context,omitempty"`
}

// compareKeys orders tuples by what OpenFGA tells them apart by, which leaves out the condition.
func compareKeys(a, b tuple) int {
	return cmp.Or(strings.Compare(a.Relation, b.Relation), strings.Compare(a.User, b.User))
}

// statement is what a Build says of its object, and the form of a message.
type statement struct {
	Tuples []tuple `json:"tuples"`
	// Invalid says why a tuple had to be left out. The rest still tell which grants are to go.
	Invalid string `json:"invalid,omitempty"`
}

func (s *statement) add(other statement) {
	s.Tuples = append(s.Tuples, other.Tuples...)
	s.Invalid = cmp.Or(s.Invalid, other.Invalid)
}

// normalize sorts the tuples and drops repeats, which OpenFGA refuses.
func (s *statement) normalize() {
	slices.SortFunc(s.Tuples, compareKeys)
	s.Tuples = slices.Compact(s.Tuples)
	for i := 1; i < len(s.Tuples); i++ {
		if compareKeys(s.Tuples[i-1], s.Tuples[i]) == 0 {
			s.Invalid = fmt.Sprintf("relation %s has one user twice, with different conditions", s.Tuples[i].Relation)
		}
	}
}

// stated adds up all of a Build's calls of Put.
func stated(messages []ratchet.Message) (all statement, _ error) {
	for _, message := range messages {
		var one statement
		if json.Unmarshal(message.Data, &one) != nil {
			return statement{}, errors.New("the message is not from Put")
		}
		all.add(one)
	}
	all.normalize()
	return all, nil
}

func tupleOf(key sdk.TupleKey) tuple {
	t := tuple{Relation: key.Relation, User: key.User}
	if key.Condition != nil {
		t.Condition, t.Context = key.Condition.Name, encodeContext(key.Condition.GetContext())
	}
	return t
}

// encodeContext gives equal contexts equal text. OpenFGA keeps every number as a float64, as fields does.
func encodeContext(fields map[string]any) string {
	if len(fields) == 0 {
		return ""
	}
	text, _ := json.Marshal(fields) // it was decoded from JSON
	return string(text)
}

func (t tuple) on(object string) sdk.TupleKey {
	key := sdk.TupleKey{Object: object, Relation: t.Relation, User: t.User}
	if t.Condition != "" {
		key.Condition = &sdk.RelationshipCondition{Name: t.Condition}
		if t.Context != "" {
			_ = json.Unmarshal([]byte(t.Context), &key.Condition.Context) // it is from encodeContext
		}
	}
	return key
}

// restriction returns what a model needs in order to allow t, in the model's own notation and without the user's ID.
func (t tuple) restriction() string {
	user, userset, isUserset := strings.Cut(t.User, "#")
	kind, id, _ := strings.Cut(user, ":")
	if isUserset {
		kind += "#" + userset
	} else if id == "*" {
		kind = user
	}
	if t.Condition != "" {
		kind += " with " + t.Condition
	}
	return t.Relation + ": [" + kind + "]"
}

func facts(tuples []tuple) []ops.Fact {
	var facts []ops.Fact
	for _, t := range tuples {
		value := t.User
		if t.Condition != "" {
			value += " with " + t.Condition + t.Context
		}
		facts = append(facts, ops.Fact{Name: t.Relation, Value: value})
	}
	return facts
}
