package lossless

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type (
	open   struct{ City string }
	hidden struct{ city string }
	tree   struct{ Children []*tree }
	oneWay struct{ city string }
	// secret is written without its value, level by a name that it cannot read, and cents is read as whole units.
	secret string
	level  int
	cents  int64
	// color refuses unknown names, and needs no method to be written.
	color string
	// money forgets its currency.
	money struct {
		amount   int64
		currency string
	}
	// counter has pointer receivers, and day wraps a type that has an Equal method.
	counter struct{ n uint64 }
	day     struct{ at time.Time }
)

func (secret) MarshalJSON() ([]byte, error) { return []byte(`"***"`), nil }
func (level) MarshalText() ([]byte, error)  { return []byte("high"), nil }
func (c *cents) UnmarshalJSON(text []byte) error {
	defer func() { *c *= 100 }()
	return json.Unmarshal(text, (*int64)(c))
}

func (c *color) UnmarshalText(text []byte) error {
	if *c = color(text); *c != "red" {
		return fmt.Errorf("unknown color %s", text)
	}
	return nil
}
func (m money) MarshalJSON() ([]byte, error)       { return json.Marshal(m.amount) }
func (m *money) UnmarshalJSON(text []byte) error   { return json.Unmarshal(text, &m.amount) }
func (c *counter) MarshalJSON() ([]byte, error)    { return json.Marshal(c.n) }
func (c *counter) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &c.n) }
func (d day) MarshalText() ([]byte, error)         { return d.at.MarshalText() }
func (d *day) UnmarshalText(text []byte) error     { return d.at.UnmarshalText(text) }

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
		{hidden{city: "Oslo"}, "lossless.hidden cannot be stored as JSON: field city would be lost"},
		{struct{ Homes map[string][]*hidden }{}, "in Homes, field city"},
		{struct{ hidden }{}, "field city"},
		{struct{ *open }{}, "field open"},
		{oneWay{}, "field city"},
		{struct{ Err error }{}, "interface"},
		{map[open]int{}, "map's key"},
		{make(chan int), "chan"},
		{1i, "complex"},
		{struct{ Amount big.Int }{}, ""},
		{struct{ time.Time }{}, ""},
		{color(""), ""},
		{map[string][]big.Int{}, ""},
		{map[string]struct{ Amount big.Int }{}, "in Amount, the methods of big.Int are not called"},
		{big.Float{}, "precision"},
		{secret(""), "both MarshalJSON and UnmarshalJSON"},
		{level(0), "both MarshalJSON and UnmarshalJSON"},
		{cents(0), "both MarshalJSON and UnmarshalJSON"},
		{map[level]int{}, "map's key"},
		{struct {
			time.Time
			Note string
		}{}, "field Note would be lost"},
		{struct {
			*big.Int
			Unit string
		}{}, "field Unit would be lost"},
		{struct {
			open
			City string
		}{}, `two fields are named "City"`},
	} {
		for range 2 { // the second answer is cached
			err := Check(reflect.TypeOf(c.value))
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%T: got %v, want %q", c.value, err, c.want)
			}
		}
	}
}

func TestMarshalRefusesWhatWouldChange(t *testing.T) {
	var deep any
	for range MaxNesting - 1 {
		deep = []any{deep}
	}
	for want, err := range map[string]error{
		"in City, a string is not valid UTF-8":  refusal(open{"Troms\xf8"}),
		"a key of a map[string]int":             refusal(map[string]int{"Troms\xf8": 1}),
		"a lossless.money comes back changed":   refusal([]money{{5, "Troms"}}),
		"cannot be read back":                   refusal(color("Troms")),
		"an any holds a big.Int":                refusal(map[string]any{"n": *big.NewInt(5)}),
		"an any holds a lossless.hidden":        refusal[any](hidden{"Troms"}),
		"an any holds a *errors.errorString":    refusal([]any{errors.New("Troms")}),
		"a *[]int points to":                    refusal(new([]int)),
		"NaN":                                   refusal(math.NaN()),
		"nested too deeply":                     refusal(deep),
		"field city would be lost":              refusal(hidden{}),
		"a time.Time comes back changed":        refusal(time.Unix(0, 0).In(time.FixedZone("Troms", 4549))),
		"marshalling method of *time.Time fail": refusal(time.Unix(1<<40, 0)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Troms") {
			t.Errorf("got %v, want %q and no value", err, want)
		}
	}
}

func refusal[T any](value T) error {
	_, err := Marshal(value)
	return err
}

func TestAnyKeepsEveryDigit(t *testing.T) {
	data, err := Marshal(map[string]any{
		"n": 9007199254740993, "tags": []string{"<a>"}, "home": open{"Oslo"}, "big": big.NewInt(7), "none": (*int)(nil),
	})
	var got map[string]any
	if err := errors.Join(err, Unmarshal(data, &got)); err != nil {
		t.Fatal(err)
	}
	want := map[string]any{
		"n": json.Number("9007199254740993"), "tags": []any{"<a>"}, "home": map[string]any{"City": "Oslo"}, "big": json.Number("7"), "none": nil,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
	if Unmarshal([]byte(`{} {}`), &got) == nil {
		t.Error("text after the value was ignored")
	}
}

func TestEqualJSON(t *testing.T) {
	long := "1." + strings.Repeat("0", 300)
	for pair, want := range map[[2]string]bool{
		{`{"a":[1.50,-0],"b":"\u003c"}`, `{"b":"<", "a":[15e-1,0.0]}`}: true,
		{"1E+3", "1000"}: true, {long, "1"}: true,
		{long + "1", "1"}: false, {"-1", "1"}: false, {"10", "1"}: false, {"0.1", "1"}: false, {`"1"`, "1"}: false, {"", "null"}: false,
	} {
		if got := EqualJSON([]byte(pair[0]), []byte(pair[1])); got != want {
			t.Errorf("%.40q: got %v", pair, got)
		}
	}
}
