package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// maxToken keeps a subject of several tokens under the server's 4 KiB limit on a protocol line.
const maxToken = 512

// Token turns any text into one subject token that is also a valid KV key: bytes outside
// [A-Za-z0-9_-] become =xx. A result over 512 bytes keeps its start and ends in a hash.
func Token(text string) string {
	plain := 0
	for plain < len(text) && isPlain(text[plain]) {
		plain++
	}
	token := text
	if plain < len(text) {
		escaped := append(make([]byte, 0, len(text)+8), text[:plain]...)
		for _, c := range []byte(text[plain:min(len(text), plain+maxToken+1)]) {
			if isPlain(c) {
				escaped = append(escaped, c)
			} else {
				escaped = hex.AppendEncode(append(escaped, '='), []byte{c})
			}
		}
		token = string(escaped)
	}
	switch {
	case token == "":
		return "="
	case len(token) > maxToken:
		sum := sha256.Sum256([]byte(text))
		return token[:maxToken-66] + "==" + hex.EncodeToString(sum[:])
	}
	return token
}

// Text undoes Token. For a token that ends in a hash it returns only the text's start.
func Text(token string) string {
	if !strings.Contains(token, "=") {
		return token
	}
	text := make([]byte, 0, len(token))
	for i := 0; i < len(token); i++ {
		if token[i] != '=' {
			text = append(text, token[i])
			continue
		}
		c, err := hex.DecodeString(token[i+1 : min(i+3, len(token))])
		if err != nil {
			break
		}
		text = append(text, c...)
		i += 2
	}
	return string(text)
}

// ValidKey reports whether KV clients accept key.
func ValidKey(key string) bool {
	for i := range len(key) {
		if c := key[i]; !isPlain(c) && c != '/' && c != '=' && c != '.' {
			return false
		}
	}
	return key != "" && key[0] != '.' && key[len(key)-1] != '.' && !strings.Contains(key, "..")
}

// ValidName reports whether name can be part of a stream's, a consumer's and a subject's name as it is.
func ValidName(name string) bool { return len(name) <= 64 && name != "=" && Token(name) == name }

var plainBytes = ByteSet("-_")

func isPlain(c byte) bool { return plainBytes[c] }

// ByteSet returns the set of ASCII letters, digits and extra. On random IDs a table is far faster than comparisons.
func ByteSet(extra string) (set [256]bool) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" + extra) {
		set[c] = true
	}
	return set
}
