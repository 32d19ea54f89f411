package text

import (
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Line("Zoë \"投票\" a\\b"), "Zoë \"投票\" a\\b"},
		{Line("\x1b[2J\r\n\t\x7f\u009b\u202e\u2028\xff"), `\x1b[2J\r\n\t\x7f\u009b\u202e\u2028\xff`},
		{Body([]byte("{\n\"a\":\"\a\"}")), "{\n\"a\":\"\\a\"}"},
		{Body([]byte{0x81, 0xa1, 'a', 0x1b}), "00000000  81 a1 61 1b                                       |..a.|"},
		{Count(999), "999"},
		{Count(1234567), "1,234,567"},
		{Plural(1, "record"), "1 record"},
		{Plural(0, "record"), "0 records"},
		{Age(-time.Second), "0s"},
		{Age(200 * time.Second), "3m 20s"},
		{Age(49 * time.Hour), "2d 1h"},
		{Command([]string{"explain", "vote:a-1"}), "text.test explain vote:a-1"},
		{Command([]string{"it's $(x)", ""}), `text.test 'it'\''s $(x)' ''`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
