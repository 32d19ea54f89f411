package lossless

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// specimen is a value of a random type. A sound one must be accepted.
type specimen struct {
	value reflect.Value
	sound bool
	// inPlace says that it holds a pointer-receiver marshaller with no pointer or slice in between.
	inPlace bool
}

func leaf(r *rand.Rand) specimen {
	huge := new(big.Int).Lsh(big.NewInt(r.Int64()), 100)
	sound := []any{
		r.Int64(), r.Uint64(), r.NormFloat64(), float32(r.Float64()), true, "<é\u2028\x00\ufffd>", `\ufffd`, []byte{0xff, 0},
		time.Now(), day{time.Now()}, huge, big.NewRat(1, 3), netip.MustParseAddr("::1"), json.Number("9007199254740993"),
		json.RawMessage(`{"a":1}`), color("red"), money{amount: 3}, map[time.Time]int{time.Unix(5, 0).UTC(): 1},
		map[string]any{"n": json.Number(huge.String()), "list": []any{nil, "x"}},
	}
	inPlace := []any{*huge, *big.NewRat(2, 7), counter{r.Uint64()}}
	unsound := []any{
		"\xff", math.Inf(1), hidden{"x"}, oneWay{"x"}, secret("x"), level(2), cents(5), color("blue"), money{3, "NOK"},
		new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3)), []any{*huge}, new(*int), map[string]int{"\xff": 1},
	}
	switch n := r.IntN(10); {
	case n < 7:
		return specimen{value: reflect.ValueOf(sound[r.IntN(len(sound))]), sound: true}
	case n < 9:
		return specimen{value: reflect.ValueOf(inPlace[r.IntN(len(inPlace))]), sound: true, inPlace: true}
	default:
		return specimen{value: reflect.ValueOf(unsound[r.IntN(len(unsound))])}
	}
}

func generate(r *rand.Rand, depth int) specimen {
	if depth == 0 {
		return leaf(r)
	}
	s := generate(r, depth-1)
	inner, typ := s.value, s.value.Type()
	switch r.IntN(5) {
	case 0:
		s.value, s.inPlace = addressable(inner).Addr(), false
	case 1:
		s.value, s.inPlace = reflect.Append(reflect.Zero(reflect.SliceOf(typ)), inner), false
	case 2:
		s.value = reflect.New(reflect.ArrayOf(1, typ)).Elem()
		s.value.Index(0).Set(inner)
	case 3:
		s.value, s.sound = reflect.MakeMap(reflect.MapOf(reflect.TypeFor[string](), typ)), s.sound && !s.inPlace
		s.value.SetMapIndex(reflect.ValueOf("k"), inner)
	default:
		other := generate(r, r.IntN(depth))
		tag := []reflect.StructTag{``, `json:"b,omitempty"`, `json:",omitzero"`, `json:"a"`, `json:"A"`}[r.IntN(5)]
		s.value = reflect.New(reflect.StructOf([]reflect.StructField{
			{Name: "A", Type: typ}, {Name: "B", Type: other.value.Type(), Tag: tag},
		})).Elem()
		s.value.Field(0).Set(inner)
		s.value.Field(1).Set(other.value)
		s.sound, s.inPlace = s.sound && other.sound && tag != `json:"A"`, s.inPlace || other.inPlace
	}
	return s
}

func TestEveryValueComesBackOrIsRefused(t *testing.T) {
	exactly := cmp.Options{
		cmp.Exporter(func(reflect.Type) bool { return true }),
		cmp.Comparer(func(a, b big.Int) bool { return a.Cmp(&b) == 0 }),
	}
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := generate(r, r.IntN(5))
		name := fmt.Sprintf("seed %d, %s", seed, s.value.Type())
		data, err := marshal(addressable(s.value).Addr())
		if (err == nil) != s.sound {
			t.Fatalf("%s: sound is %v, but got %s, %v", name, s.sound, data, err)
		}
		if err != nil {
			continue
		}
		back := reflect.New(s.value.Type())
		if err := unmarshal(data, back); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(s.value.Interface(), back.Elem().Interface(), exactly); diff != "" {
			t.Fatalf("%s: %s", name, diff)
		}
	}
}
