package lossless_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet/internal/lossless"
)

type (
	open   struct{ City string }
	hidden struct{ city string }
	tree   struct{ Children []*tree }
	oneWay struct{ city string }
)

func (o oneWay) MarshalText() ([]byte, error) { return []byte(o.city), nil }

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		value any
		want  string
	}{
		{struct{}{}, ""},
		{tree{}, ""},
		{struct{ open }{}, ""},
		{map[netip.Addr][2]*big.Int{}, ""},
		{map[int]json.RawMessage{}, ""},
		{[]any{}, ""},
		{&time.Time{}, ""},
		{struct {
			cache func() `json:"-"`
		}{cache: nil}, ""},
		{hidden{city: "Oslo"}, "lossless_test.hidden cannot be stored as JSON: field city would be lost"},
		{struct{ Homes map[string][]*hidden }{}, "in Homes, field city"},
		{struct{ hidden }{}, "field city"},
		{struct{ *open }{}, "field open"},
		{oneWay{}, "field city"},
		{struct{ Err error }{}, "interface"},
		{map[open]int{}, "map's key"},
		{make(chan int), "chan"},
		{1i, "complex"},
	} {
		for range 2 { // the second answer is cached
			err := lossless.Check(reflect.TypeOf(c.value))
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%T: got %v, want %q", c.value, err, c.want)
			}
		}
	}
}
