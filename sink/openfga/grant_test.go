package openfga

import (
	"strings"
	"testing"
)

func TestAnIDIsOnlyEverAnID(t *testing.T) {
	for _, id := range []string{"*", "staff#member", "user:secret", "a b", "secret\n", "\xffsecret", strings.Repeat("a", 508)} {
		got := Grant("viewer", "user", "fine", id).If("until", nil).statement
		if len(got.Tuples) != 1 || !strings.Contains(got.Invalid, "viewer") || strings.Contains(got.Invalid, "secret") {
			t.Errorf("%.20q: got %v, want it left out, and a reason that names the relation alone", id, got)
		}
	}
	if got := Grant("viewer", "user", "auth0|a@b.c", "é*", strings.Repeat("a", 507)).statement; len(got.Tuples) != 3 || got.Invalid != "" {
		t.Errorf("got %v", got)
	}
}

func TestMistakesInAGrant(t *testing.T) {
	ada := Grant("viewer", "user", "ada")
	for name, tuples := range map[string][]Tuples{
		"no relation":    {Grant("", "user", "ada")},
		"a whole user":   {Grant("viewer", "user:ada")},
		"half a userset": {Grant("viewer", "group#", "staff")},
		"all usersets":   {GrantAll("viewer", "group#member")},
		"no condition":   {ada.If("", nil)},
		"no object":      {ada.If("until", 5)},
	} {
		if _, err := encode(tuples); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestOrderAndRepeatsDoNotChangeAMessage(t *testing.T) {
	one := note("a", Grant("owner", "user", "o"), Grant("viewer", "user", "a", "b"))
	other := note("a", Grant("viewer", "user", "b", "a", "b"), Tuples{}, Grant("owner", "user", "o"))
	if a, b := string(one.Messages[0].Data), string(other.Messages[0].Data); a != b {
		t.Errorf("%s is not %s", a, b)
	}
}
