package lfx

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyMessagesWithALongStringAreRewritten(t *testing.T) {
	short := strings.Repeat(`say "x" `, 1000)
	for _, c := range []struct {
		name    string
		strings []string
		want    bool
	}{
		{"many short strings", []string{short, short, short, short, short, short}, false},
		{"one byte too long", []string{short, strings.Repeat("x", maxString+1), short}, true},
		{"long, and full of quotes", []string{strings.Repeat(short, 5)}, true},
		{"long, after a final backslash", []string{`\`, strings.Repeat("x", maxString+1)}, true},
	} {
		message, err := json.Marshal(c.strings)
		if got := mayNeedClipping(message); got != c.want || err != nil {
			t.Errorf("%s: got %t (%v)", c.name, got, err)
		}
	}
}
