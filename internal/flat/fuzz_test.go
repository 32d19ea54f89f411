package flat_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet/internal/flat"
)

const sample = `{"text":"a\n","int":"3","float":1e2,"bool":1,"maybe":null,"items":[{"name":7,"tags":["x"]}],"author":{},"any":[{"a":1}]}`

// FuzzDecode checks that nothing panics, that JSON is accepted only when
// encoding/json agrees that it is JSON, and that a decoded record is a fixed point.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(sample))
	f.Add(pack(f, sample))
	f.Add([]byte(`{"counts":{"a":1},"raw":[1],"bytes":"aGk=","tree":{"children":[{}]},"when":"2026-05-01T09:00:00Z"}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		_ = flat.Decode(value, new(ordinary))
		var first, second record
		err := flat.Decode(value, &first)
		if bytes.HasPrefix(value, []byte("{")) {
			if valid := json.Valid(value); err == nil && !valid || err != nil && valid && strings.Contains(err.Error(), "valid JSON") {
				t.Fatalf("got %v, but json.Valid says %t", err, valid)
			}
		}
		if err != nil {
			return
		}
		again, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		if err := flat.Decode(again, &second); err != nil || !cmp.Equal(first, second) {
			t.Fatalf("decoding %s again: %v\n%s", again, err, cmp.Diff(first, second))
		}
	})
}

// FuzzNumberAsText checks the plain digits against exact arithmetic.
func FuzzNumberAsText(f *testing.F) {
	for _, seed := range []string{"0", "-0.0", "120e-1", "0.00120E+2", "123456789012345678901234567890.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, number string) {
		var got record
		if number == "" || strings.Trim(number, "0123456789+-.eE") != "" || flat.Decode([]byte(`{"text":`+number+`}`), &got) != nil {
			return
		}
		want, _ := new(big.Rat).SetString(number)
		if digits, _ := want.FloatPrec(); got.Text != want.FloatString(digits) {
			t.Fatalf("%s became %s", number, got.Text)
		}
	})
}
