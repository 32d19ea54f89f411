package lossless

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
)

// numberBits keeps numbers of about 150 digits apart, at a cost that a huge exponent cannot raise.
const numberBits = 512

// EqualJSON reports whether a and b hold the same value, whatever their spacing, key order, escapes and
// spelling of numbers, all of which databases change. An empty or invalid text equals only itself.
func EqualJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var x, y any
	return Unmarshal(a, &x) == nil && Unmarshal(b, &y) == nil && equal(x, y)
}

func equal(a, b any) bool {
	switch x := a.(type) {
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && maps.EqualFunc(x, y, equal)
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, equal)
	case json.Number:
		y, ok := b.(json.Number)
		return ok && (x == y || equalNumbers(x, y))
	default:
		return a == b
	}
}

func equalNumbers(a, b json.Number) bool {
	x, _, errX := big.ParseFloat(string(a), 10, numberBits, big.ToNearestEven)
	y, _, errY := big.ParseFloat(string(b), 10, numberBits, big.ToNearestEven)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
