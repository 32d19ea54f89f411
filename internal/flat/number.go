package flat

import (
	"bytes"
	"strconv"
)

// maxExponent is past the range of a float64, and keeps 1e999999999 from being spelled out.
const maxExponent = 400

// plainDecimal appends the number in s as decimal digits, with no exponent and
// no needless zeros. It works on the text, so no digit is lost to rounding.
func plainDecimal(out, s []byte) ([]byte, bool) {
	s = bytes.TrimSpace(s)
	negative := len(s) > 0 && s[0] == '-'
	if negative || len(s) > 0 && s[0] == '+' {
		s = s[1:]
	}
	whole, s := leadingDigits(s)
	var fraction []byte
	if len(s) > 0 && s[0] == '.' {
		fraction, s = leadingDigits(s[1:])
	}
	exponent, ok := parseExponent(s)
	if !ok || len(whole)+len(fraction) == 0 {
		return nil, false
	}

	digits := whole
	if len(fraction) > 0 {
		digits = append(bytes.Clone(whole), fraction...)
	}
	digits = bytes.TrimLeft(digits, "0")
	point := len(digits) - len(fraction) + exponent
	digits = bytes.TrimRight(digits, "0")
	if len(digits) == 0 {
		return append(out, '0'), true
	}
	if negative {
		out = append(out, '-')
	}
	switch {
	case point >= len(digits):
		return appendZeros(append(out, digits...), point-len(digits)), true
	case point > 0:
		return append(append(append(out, digits[:point]...), '.'), digits[point:]...), true
	default:
		return append(appendZeros(append(out, "0."...), -point), digits...), true
	}
}

func leadingDigits(s []byte) (digits, rest []byte) {
	n := 0
	for n < len(s) && s[n] >= '0' && s[n] <= '9' {
		n++
	}
	return s[:n], s[n:]
}

func parseExponent(s []byte) (int, bool) {
	if len(s) == 0 {
		return 0, true
	}
	if s[0] != 'e' && s[0] != 'E' {
		return 0, false
	}
	n, err := strconv.Atoi(string(s[1:]))
	return n, err == nil && n >= -maxExponent && n <= maxExponent
}

func appendZeros(out []byte, n int) []byte {
	for range n {
		out = append(out, '0')
	}
	return out
}
