package viewtest

import (
	"encoding/json"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/view"
	"github.com/ratchet/ratchet/view/storage"
)

// testExactNumbers reads numbers back through a view, whose types may refuse a spelling that JSON allows.
func testExactNumbers(t *testing.T, open func() storage.Store) {
	type numbers struct {
		Untyped view.Field[map[string]any]
		Amounts view.Map[big.Int]
	}
	v := view.New[numbers](nil, view.Config{Name: "viewtest", Store: open()})
	view.OnCreate(v, "create", func(e view.Event[map[string]any]) numbers {
		var amount big.Int
		amount.SetString(e.ModelID, 10)
		return numbers{view.Set(e.Body), view.Map[big.Int]{"n": view.Set(amount)}}
	})
	for _, n := range []string{
		"9007199254740993", "-18446744073709551617", "1234567890123456789012345" + strings.Repeat("0", 20), "1" + strings.Repeat("0", 200) + "1",
	} {
		e := view.RawEvent{ID: "e", Type: "create", ModelID: n, Version: 1, Body: []byte(`{"n":` + n + `}`)}
		if err := v.Apply(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		m, err := v.Get(t.Context(), n)
		amount := m.Data.Amounts["n"].Value()
		if err != nil || amount.String() != n || !reflect.DeepEqual(m.Data.Untyped.Value(), map[string]any{"n": json.Number(n)}) {
			t.Errorf("%s came back as %s and %v, with error %v", n, &amount, m.Data.Untyped.Value(), err)
		}
	}
}
