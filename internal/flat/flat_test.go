package flat_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tinylib/msgp/msgp"

	"github.com/ratchet/ratchet/internal/flat"
)

type item struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type record struct {
	Text    string  `json:"text"`
	Int     int     `json:"int"`
	Float   float64 `json:"float"`
	Bool    bool    `json:"bool"`
	Maybe   *bool   `json:"maybe"`
	Items   []item  `json:"items"`
	Author  *item   `json:"author" ratchet:"lenient"`
	Derived string  `json:"derived" ratchet:"-"`
	Deleted string  `json:"gone" ratchet:"deleted"`
}

// pack turns JSON into the msgpack of the same value.
func pack(t testing.TB, text string) []byte {
	t.Helper()
	var value any
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	if err := in.Decode(&value); err != nil {
		t.Fatal(err)
	}
	packed, err := msgp.AppendIntf(nil, value)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func packField(name string, value []byte) []byte {
	return append(msgp.AppendString([]byte{0x81}, name), value...)
}

func expect(t *testing.T, value []byte, want record) {
	t.Helper()
	if want.Items == nil {
		want.Items = []item{}
	}
	got := record{Text: "stale", Derived: "stale"}
	if err := flat.Decode(value, &got); err != nil {
		t.Errorf("%q: %v", value, err)
	} else if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%q (-want +got):\n%s", value, diff)
	}
}

func expectError(t *testing.T, value []byte, want string) {
	t.Helper()
	if err := flat.Decode(value, new(record)); err == nil || err.Error() != want {
		t.Errorf("%.80q: got %v, want %s", value, err, want)
	}
}

func TestAcceptedValuesInBothFormats(t *testing.T) {
	for text, want := range map[string]record{
		`{}`: {},
		`{"text":null,"int":null,"float":null,"bool":null,"maybe":null,"items":null,"gone":null}`: {},
		`{"text":"","int":"","float":"","bool":"","maybe":"","items":"","gone":""}`:               {},
		`{"text":" É \u7406\n"}`:                      {Text: " É 理\n"},
		`{"text":9007199254740993}`:                   {Text: "9007199254740993"},
		`{"text":3.0}`:                                {Text: "3"},
		`{"text":-1.50}`:                              {Text: "-1.5"},
		`{"text":1e21}`:                               {Text: "1000000000000000000000"},
		`{"text":12e-8}`:                              {Text: "0.00000012"},
		`{"text":"007"}`:                              {Text: "007"},
		`{"int":3.0}`:                                 {Int: 3},
		`{"int":" 3.0 "}`:                             {Int: 3},
		`{"int":"+010"}`:                              {Int: 10},
		`{"int":"-1.2E2"}`:                            {Int: -120},
		`{"int":"9007199254740993.0"}`:                {Int: 9007199254740993},
		`{"float":33}`:                                {Float: 33},
		`{"float":" .25"}`:                            {Float: 0.25},
		`{"bool":" TRUE "}`:                           {Bool: true},
		`{"bool":1.0,"maybe":0}`:                      {Bool: true, Maybe: new(false)},
		`{"bool":true,"maybe":"False"}`:               {Bool: true, Maybe: new(false)},
		`{"items":[{"name":1,"x":[{}]},null]}`:        {Items: []item{{"1", []string{}}, {"", []string{}}}},
		`{"items":[{"tags":["a",2,null]}]}`:           {Items: []item{{"", []string{"a", "2", ""}}}},
		`{"author":{"name":"a"}}`:                     {Author: &item{"a", []string{}}},
		`{"author":[{"name":"a"}],"int":1}`:           {Int: 1},
		`{"author":{"name":[],"tags":[]},"int":1}`:    {Int: 1},
		`{"derived":[1],"Text":"x","other":{"a":[]}}`: {Text: "x"},
		`{"BOOL":true,"Items":[{"NAME":"a"}]}`:        {Bool: true, Items: []item{{"a", []string{}}}},
		`{"items":[{"gone":1}]}`:                      {Items: []item{{"", []string{}}}},
	} {
		expect(t, []byte(text), want)
		expect(t, pack(t, text), want)
	}
}

func TestKeysMatchAsInEncodingJSON(t *testing.T) {
	type inner struct{ Deep, DEEP string }
	type cases struct {
		inner
		Lower  string `json:"name"`
		Upper  string `json:"NAME"`
		Deeper string `json:"deep"`
		Kind   string `json:"kind"`
		Year   string `json:"år"`
		Plain  string
	}
	for _, key := range []string{"name", "NAME", "Name", "deep", "dEEP", "DEEP", "KIND", "\u212aind", "ÅR", "\u212br", "ar", "plain", "pla_in", ""} {
		text := []byte(`{"` + key + `":"x"}`)
		var got, want cases
		if err := errors.Join(flat.Decode(text, &got), json.Unmarshal(text, &want)); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestAnExactKeyWinsWhereverItStands(t *testing.T) {
	for _, text := range []string{`{"text":"a","Text":"b"}`, `{"Text":"b","text":"a"}`, `{"TEXT":[],"text":"a"}`, `{"text":"a","TEXT":[]}`, `{"TEXT":"b","Text":"a"}`} {
		expect(t, []byte(text), record{Text: "a"})
	}
	expectError(t, []byte(`{"TEXT":[],"int":1}`), "field text needs text")
	if err := flat.Decode([]byte(`{"Gone":1}`), new(record)); !errors.Is(err, flat.ErrDeleted) {
		t.Errorf("got %v, want a soft delete", err)
	}
}

func TestRefusedValuesInBothFormats(t *testing.T) {
	for want, values := range map[string][]string{
		"field text needs text":                           {`true`, `[]`, `{"a":1}`},
		"field int needs a whole number that fits an int": {`"three"`, `3.5`, `" "`, `"1,000"`, `"0x10"`, `"1_0"`, `1e19`, `"1e999999999"`, `"3.0000000000000000001"`, `true`, `"."`},
		"field float needs a finite number":               {`"NaN"`, `"Inf"`, `"1e309"`, `"50%"`, `"1,5"`, `[1]`},
		"field bool needs a bool: true or false":          {`"yes"`, `2`, `"1"`, `0.5`, `"falſe"`},
		"field items needs a list":                        {`"[]"`, `{}`, `0`},
	} {
		for _, value := range values {
			text := `{"` + strings.Fields(want)[1] + `":` + value + `}`
			expectError(t, []byte(text), want)
			expectError(t, pack(t, text), want)
		}
	}
	expectError(t, []byte(`{"items":[{},{"tags":[[]]}],"int":"x"}`), "field items.tags needs text")
	expectError(t, []byte(`{"items":["secret"]}`), "field items needs an object")
}

func TestValuesOfOneFormat(t *testing.T) {
	moment := time.Date(2026, 5, 1, 11, 0, 0, 5e8, time.FixedZone("", 7200))
	expect(t, packField("text", msgp.AppendTimeExt(nil, moment)), record{Text: "2026-05-01T09:00:00.5Z"})
	expect(t, packField("text", msgp.AppendTimeExt(nil, moment.Truncate(time.Second))), record{Text: "2026-05-01T09:00:00Z"})
	expect(t, packField("text", msgp.AppendUint64(nil, math.MaxUint64)), record{Text: "18446744073709551615"})
	expect(t, packField("float", msgp.AppendFloat32(nil, 33.3)), record{Float: 33.3})
	expect(t, packField("other", []byte{0xd4, 9, 0}), record{})
	expect(t, []byte{0x81, 7, 1}, record{})
	expectError(t, packField("text", msgp.AppendBytes(nil, []byte("x"))), "field text needs text")
	expectError(t, packField("text", msgp.AppendFloat64(nil, math.NaN())), "field text needs text")
	expectError(t, packField("float", msgp.AppendFloat64(nil, math.Inf(1))), "field float needs a finite number")
	expectError(t, packField("text", msgp.AppendString(nil, "\xe9")), "field text needs text in UTF-8")

	expect(t, []byte("\uFEFF\r\n {\r\n\t\"int\" : 1 , \"items\" : [ ] }\n"), record{Int: 1})
	expect(t, []byte(`{"text":123456789012345678901234567890}`), record{Text: "123456789012345678901234567890"})
	expect(t, []byte(`{"int":1,"int":null,"items":[{},{}],"items":[],"gone":1,"gone":""}`), record{})
	expectError(t, []byte("{\"text\":\"\xe9\"}"), "field text needs text in UTF-8")
	expectError(t, []byte(`{"text":1e999999999}`), "field text needs text")
}

func TestValuesThatAreNotOneRecord(t *testing.T) {
	for want, values := range map[string][]string{
		"the value is empty; it needs one JSON object or msgpack map": {"", " \n"},
		"the value is not a JSON object or msgpack map":               {`[{}]`, `null`, `"{}"`, "\x90", "\xc0"},
		"the value is UTF-16 or UTF-32; it needs UTF-8":               {"\xff\xfe{\x00}\x00", "{\x00}\x00"},
		"the value is not valid JSON":                                 {`{"int":`, `{"int":1,}`, `{"a":[1,]}`, `{"a":01}`, `{'a':1}`, `{"int":"x"`, `{"a":tru}`},
		"the value is not valid JSON, in field items":                 {`{"items":NaN}`, `{"items":[{"name":"a",}]}`},
		"the value is not valid msgpack":                              {"\x81", "\x81\xa1a\xc1", "\x81\x90\x01"},
		"the value has more data after its one record":                {`{}{}`, `{} x`, `{}"`, "{}\x00", "\x80\x80"},
	} {
		for _, value := range values {
			expectError(t, []byte(value), want)
		}
	}
}

func TestASoftDeleteOutranksEveryOtherFault(t *testing.T) {
	for _, value := range [][]byte{
		[]byte(`{"gone":"2026"}`), []byte(`{"gone":false}`), []byte(`{"gone":{"a":1}}`), []byte(`{"gone":1,"text":`),
		[]byte(`{"int":"x","items":[{"tags":{}},7],"gone":1}`), pack(t, `{"int":[1],"gone":1,"items":3}`),
		[]byte(`{"items":[` + strings.Repeat(`{},`, 300_000) + `{}],"gone":1}`),
	} {
		if err := flat.Decode(value, new(record)); !errors.Is(err, flat.ErrDeleted) {
			t.Errorf("%.60q: got %v", value, err)
		}
	}
}

func TestRequired(t *testing.T) {
	var into struct {
		ID string `json:"id" ratchet:"required"`
	}
	for _, text := range []string{`{}`, `{"id":null}`, `{"id":""}`, `{"id":"a","id":""}`} {
		if err := flat.Decode([]byte(text), &into); err == nil || err.Error() != "field id is required and needs text" {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestHostileValuesAreRefusedWithinBoundedMemory(t *testing.T) {
	const size = 1 << 20
	deep, many := "the value is nested more than 1000 levels deep", "holds too many entries"
	for name, c := range map[string]struct {
		value []byte
		want  string
	}{
		"brackets":       {[]byte(`{"items":` + strings.Repeat("[", size)), deep},
		"unknown field":  {[]byte(`{"x":` + strings.Repeat(`{"x":`, size/5)), deep},
		"msgpack nest":   {packField("x", bytes.Repeat([]byte{0x91}, size)), deep},
		"huge map":       {[]byte{0xdf, 0xff, 0xff, 0xff, 0xff}, "not valid msgpack"},
		"huge list":      {packField("items", []byte{0xdd, 0xff, 0xff, 0xff, 0xff}), "not valid msgpack"},
		"huge string":    {packField("text", []byte{0xdb, 0xff, 0xff, 0xff, 0xff}), "not valid msgpack"},
		"empty objects":  {[]byte(`{"items":[` + strings.Repeat(`{},`, size/3) + `{}]}`), many},
		"empty maps":     {packField("items", append(msgp.AppendArrayHeader(nil, size), bytes.Repeat([]byte{0x80}, size)...)), many},
		"long exponents": {[]byte(`{"items":[{"tags":[` + strings.Repeat(`1e400,`, size/6) + `1]}]}`), many},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := flat.Decode(c.value, new(record))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
		if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; mib > 64 {
			t.Errorf("%s: allocated %d MiB", name, mib)
		}
	}
}

type (
	status string
	Extra  struct{ Note, Title string }
	tree   struct {
		Children []tree `json:"children"`
	}
	ordinary struct {
		item
		*Extra
		Title   status            `json:"Title"`
		Small   uint8             `json:"small"`
		When    time.Time         `json:"when"`
		Address netip.Addr        `json:"address"`
		Counts  map[status]int64  `json:"counts"`
		None    map[string]string `json:"none"`
		Bytes   []byte            `json:"bytes"`
		Raw     json.RawMessage   `json:"raw"`
		Any     any               `json:"any"`
		Tree    tree              `json:"tree"`
		Ignored chan int          `json:"-"`
	}
)

func TestOrdinaryGoTypes(t *testing.T) {
	const text = `{"name":"n","note":"x","Title":"t","small":"255","when":"2026-05-01T09:00:00Z","address":"192.0.2.1",
		"counts":{"a":"1"},"bytes":"aGk=","raw":{"k":[1,"",null]},"any":[true,{"n":1.5}],"tree":{"children":[{}]}}`
	want := ordinary{
		item: item{"n", []string{}}, Extra: &Extra{Note: "x"}, Title: "t", Small: 255, When: time.Date(2026, 5, 1, 9, 0, 0, 0, time.UTC),
		Address: netip.MustParseAddr("192.0.2.1"), Counts: map[status]int64{"a": 1}, None: map[string]string{}, Bytes: []byte("hi"),
		Raw: json.RawMessage(`{"k":[1,"",null]}`), Any: []any{true, map[string]any{"n": json.Number("1.5")}}, Tree: tree{[]tree{{[]tree{}}}},
	}
	for _, value := range [][]byte{[]byte(text), pack(t, text)} {
		var got ordinary
		if err := flat.Decode(value, &got); err != nil {
			t.Fatal(err)
		}
		clear(value)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(want), cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	for text, want := range map[string]string{
		`{"small":256}`:             "field small needs a whole number that fits a uint8",
		`{"small":-1}`:              "field small needs a whole number that fits a uint8",
		`{"when":"secret"}`:         "field when needs an RFC 3339 time",
		`{"address":"secret"}`:      "field address needs text that is a valid netip.Addr",
		`{"counts":{"secret":"x"}}`: "field counts needs a whole number that fits an int64",
	} {
		if err := flat.Decode([]byte(text), new(ordinary)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestTypesThatCannotBeFilledAreNamed(t *testing.T) {
	type mistyped struct {
		ID string `ratchet:"requird"`
	}
	for want, err := range map[string]error{
		"field Done: type chan int is not supported": flat.Decode([]byte(`{}`), new(struct{ Done chan int })),
		`unknown ratchet tag option "requird"`:       flat.Decode([]byte(`{}`), new(mistyped)),
		"embedded pointer item is not exported":      flat.Decode([]byte(`{}`), new(struct{ *item })),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
