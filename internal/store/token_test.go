package store

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTokensAreValidDistinctAndReversible(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "Z", "-", ".", "*", ">", " ", "=", "=2e", "\x00", "\xff", "é", "/", strings.Repeat("x", 250)}
	texts := map[string]string{}
	for range 20_000 {
		var built strings.Builder
		for range random.IntN(6) {
			built.WriteString(pieces[random.IntN(len(pieces))])
		}
		text := built.String()
		token := Token(text)
		if !ValidKey(token) || strings.Contains(token, ".") || len(token) > maxToken {
			t.Fatalf("Token(%q) = %q is not one valid token", text, token)
		}
		if other, ok := texts[token]; ok && other != text {
			t.Fatalf("%q and %q share the token %q", text, other, token)
		}
		texts[token] = text
		if back := Text(token); back != text && (len(token) < maxToken || !strings.HasPrefix(text, back)) {
			t.Fatalf("Text(Token(%q)) = %q", text, back)
		}
	}
}
