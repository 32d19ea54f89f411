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

// normalize sorts tuples and drops repeats, which OpenFGA refuses.
func normalize(tuples []tuple) ([]tuple, error) {
	slices.SortFunc(tuples, compareKeys)
	tuples = slices.Compact(tuples)
	for i := 1; i < len(tuples); i++ {
		if compareKeys(tuples[i-1], tuples[i]) == 0 {
			return nil, fmt.Errorf("relation %s has one user twice, with different conditions", tuples[i].Relation)
		}
	}
	return tuples, nil
}

// stated returns the tuples of all of a Build's calls of Put.
func stated(messages []ratchet.Message) ([]tuple, error) {
	var all []tuple
	for _, message := range messages {
		var tuples []tuple
		if json.Unmarshal(message.Data, &tuples) != nil {
			return nil, errors.New("the message is not from Put")
		}
		all = append(all, tuples...)
	}
	return normalize(all)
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
