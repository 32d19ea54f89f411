package lfx

import (
	"strings"
	"unicode"

	"github.com/ratchet/ratchet"
)

const (
	maxIDLength = 200
	needsID     = "an ID of 1 to 200 letters, digits and . _ = -"
)

// CheckID returns a permanent error that names field unless id is safe to put
// in a URL, a subject and an access tuple.
func CheckID(field, id string) error {
	if !validID(id) {
		return malformed(field, needsID)
	}
	return nil
}

// CheckOwnID is CheckID for a record's own ID, which must also be the one in its key.
func CheckOwnID(b *ratchet.Builder, field, id string) error {
	if id != b.ID() {
		return malformed(field, "the same ID as the key")
	}
	return CheckID(field, id)
}

// idBytes is a table because, on random IDs, that is far faster than comparisons.
var idBytes = func() (set [256]bool) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._=-") {
		set[c] = true
	}
	return set
}()

func validID(id string) bool {
	for _, c := range []byte(id) {
		if !idBytes[c] {
			return false
		}
	}
	return id != "" && len(id) <= maxIDLength
}

// validUsername guards fga-sync, which one bad username stalls for the whole platform.
func validUsername(name string) bool {
	return len(name) <= maxIDLength && !strings.ContainsFunc(name, func(r rune) bool {
		return r == '*' || r == ':' || r == '#' || unicode.IsSpace(r) || unicode.IsControl(r)
	})
}
