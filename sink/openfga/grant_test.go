package openfga

import (
	"strings"
	"testing"
)

func TestAnIDIsOnlyEverAnID(t *testing.T) {
	for _, id := range []string{"*", "staff#member", "user:secret", "a b", "secret\n", "\xffsecret", strings.Repeat("a", 508)} {
		_, err := encode([]Tuples{Grant("viewer", "user", "fine", id).If("until", nil)})
		if err == nil || !strings.Contains(err.Error(), "viewer") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q: got %v, want an error that names the relation alone", id, err)
		}
	}
	if _, err := encode([]Tuples{Grant("viewer", "user", "auth0|a@b.c", "é*", strings.Repeat("a", 507))}); err != nil {
		t.Error(err)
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
		"two conditions": {ada, ada.If("until", nil)},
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
