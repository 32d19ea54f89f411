// Package text formats records and figures for people, the same way in the
// terminal and in the console.
package text

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Hidden reports whether a terminal or a browser may act on r instead of
// showing it: control characters, direction overrides and line separators.
func Hidden(r rune) bool { return !unicode.IsGraphic(r) }

// Line returns s with every hidden character and invalid byte as a Go escape.
func Line(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if Hidden(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// Body returns a record's bytes as escaped lines, or as a hex dump if they are
// not text.
func Body(value []byte) string {
	if !utf8.Valid(value) {
		return strings.TrimSuffix(hex.Dump(value), "\n")
	}
	lines := strings.Split(string(value), "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// Count returns n with its thousands separated.
func Count(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural returns "1 record" or "2,000 records".
func Plural(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Age returns d in its two largest units, such as "3m 20s".
func Age(d time.Duration) string {
	switch s := int64(max(d, 0) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm %ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh %dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd %dh", s/86400, s%86400/3600)
	}
}

// Time returns t in UTC, with how long ago it was.
func Time(t time.Time) string {
	return t.UTC().Format("2006-01-02 15:04:05 UTC") + " (" + Age(time.Since(t)) + " ago)"
}

// Command returns a command line for this program that a POSIX shell reads as
// exactly these arguments.
func Command(args []string) string {
	words := []string{filepath.Base(os.Args[0])}
	for _, arg := range args {
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

func needsQuotes(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=,@", r)
}

// Capital returns s with its first letter in upper case.
func Capital(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + s[size:]
}

// Start returns at most n bytes of value, and splits no character.
func Start(value []byte, n int) []byte {
	if len(value) <= n {
		return value
	}
	for end := n; end > max(0, n-utf8.UTFMax); end-- {
		if utf8.RuneStart(value[end]) {
			return value[:end]
		}
	}
	return value[:n]
}
