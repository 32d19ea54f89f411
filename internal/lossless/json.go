package lossless

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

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
		return ok && (x == y || normalize(x) == normalize(y))
	default:
		return a == b
	}
}

// normalize spells a number as its significant digits and an exponent.
func normalize(n json.Number) string {
	mantissa, power, _ := strings.Cut(strings.ToLower(string(n)), "e")
	exponent, err := strconv.ParseInt(cmp.Or(power, "0"), 10, 32)
	if err != nil {
		return string(n)
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return strings.TrimSuffix(mantissa, unsigned) + significant + "e" + strconv.FormatInt(exponent, 10)
}
