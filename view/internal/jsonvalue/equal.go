// Package jsonvalue compares JSON texts by what they mean, since databases respell what they store.
package jsonvalue

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
)

// numberBits keeps numbers of about 150 digits apart, at a cost that a huge exponent cannot raise.
const numberBits = 512

// Equal reports whether a and b hold the same value, whatever their spacing, key order, escapes and
// spelling of numbers. An empty or invalid text equals only itself.
func Equal(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errX := parse(a)
	y, errY := parse(b)
	return errX == nil && errY == nil && equal(x, y)
}

func parse(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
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
