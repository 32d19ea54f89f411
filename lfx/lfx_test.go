package lfx

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ratchet/ratchet"
)

func TestConfirm(t *testing.T) {
	for reply, want := range map[string]error{
		"OK":                         nil,
		"OK\n":                       nil,
		`{"stream":"index","seq":4}`: ratchet.ErrQueued,
		`{"stream":"index","seq":4,"error":null}`: ratchet.ErrQueued,
		"ERROR: bad name Ada":                     errRefused,
		"":                                        errUnclear,
		"OKAY":                                    errUnclear,
		"{}":                                      errUnclear,
	} {
		if got := confirm([]byte(reply)); !errors.Is(got, want) {
			t.Errorf("%q: got %v, want %v", reply, got, want)
		}
	}
	err := confirm([]byte(`{"error":{"code":503,"err_code":10077},"stream":"index","seq":0}`))
	if err == nil || !strings.Contains(err.Error(), "10077") {
		t.Errorf("an ack with an error: got %v", err)
	}
}

func TestMapperReplies(t *testing.T) {
	const uid = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	m := mapper{prefix: "project.sfid."}
	if got, err := m.read(uid); got != uid || err != nil {
		t.Errorf("a UUID: got %q, %v", got, err)
	}
	for reply, want := range map[string]string{
		"":                          ratchet.ErrNotFound.Error(),
		"error: mapping_tombstoned": ratchet.ErrNotFound.Error(),
		"error: nats: invalid key":  "field project_id needs an ID that the ID mapper accepts",
		"error: nats: timeout":      "the ID mapper answered with an error",
		uid + "#member":             "the ID mapper's answer is not a UUID",
	} {
		if got, err := m.read(reply); got != "" || err == nil || err.Error() != want {
			t.Errorf("%q: got %q, %v; want %s", reply, got, err, want)
		}
	}
}

func TestIDsAndUsernames(t *testing.T) {
	longest := strings.Repeat("a", 200)
	for id, want := range map[string]bool{"aZ09._=-": true, longest: true, longest + "a": false, "": false, "a#b": false, "a/b": false, "a b": false, "é": false} {
		if validID(id) != want {
			t.Errorf("validID(%q) is not %t", id, want)
		}
	}
	for name, want := range map[string]bool{
		"auth0|x": true, "a@b.c": true, "é": true, longest: true, longest + "a": false,
		"*": false, "a:b": false, "a#b": false, "a b": false, "a\u00a0b": false, "a\x00": false, "a\u009b": false,
	} {
		if validUsername(name) != want {
			t.Errorf("validUsername(%q) is not %t", name, want)
		}
	}
}

func TestClipping(t *testing.T) {
	filler := func(short int) string { return strings.Repeat("a", maxString-short) }
	for name, c := range map[string]struct{ text, data, config string }{
		"just fits":           {filler(0), filler(0), filler(0)},
		"one over":            {filler(0) + "b", filler(0), filler(0)},
		"inside a character":  {filler(3) + "😀b", filler(3), filler(3)},
		"after a backslash":   {filler(1) + "{{x}}", filler(1) + "{", filler(1)},
		"inside an escape":    {filler(2) + "{{x}}", filler(2) + "{{", filler(2)},
		"right after one":     {filler(3) + "{{x}}", filler(3) + "{{x", filler(3) + `\{{`},
		"escapes in its JSON": {strings.Repeat("\"\n<", maxString), strings.Repeat("\"\n<", maxString)[:maxString], strings.Repeat("\"\n<", maxString)[:maxString]},
	} {
		type data struct {
			Texts []string `json:"texts"`
			Big   int64    `json:"big"`
		}
		m := newIndexMessage(Type{Name: "t"}, "id", "created", data{[]string{c.text, c.text, ""}, 1<<53 + 1})
		m.Config.describe(Document{Fulltext: c.text})
		message, clipped, err := encode(m)
		var got data
		m = &indexMessage{Data: &got}
		if err := errors.Join(err, json.Unmarshal(message, m)); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(got.Texts, []string{c.data, c.data, ""}) || got.Big != 1<<53+1 || m.Config.Fulltext != c.config {
			t.Errorf("%s: data has %d bytes and fulltext %d; want %d and %d", name, len(got.Texts[0]), len(m.Config.Fulltext), len(c.data), len(c.config))
		}
		if c.text != c.data && !slices.Equal(clipped, []string{"data.texts", "indexing_config.fulltext"}) || c.text == c.data && clipped != nil {
			t.Errorf("%s: named %q", name, clipped)
		}
	}
}
