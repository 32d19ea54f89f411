package flat_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet/internal/flat"
)

func TestRowTellsNullFromEmptyAndMatchesColumnNames(t *testing.T) {
	type row struct {
		SellerID     int
		Null, Empty  *string
		NoTags, Tags []string
		Doc          map[string]any
	}
	var got row
	value := flat.RowStart + `1","seller_id":7,"null":null,"empty":"","no_tags":null,"tags":[],"doc":{"a":""}}`
	if err := flat.Decode([]byte(value), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(row{SellerID: 7, Empty: new(""), Tags: []string{}, Doc: map[string]any{"a": ""}}, got); diff != "" {
		t.Error(diff)
	}
	if err := flat.Decode([]byte(`{"seller_id":7,"empty":""}`), &got); err != nil || got.SellerID != 0 || got.Empty != nil {
		t.Errorf("another value was read as a row: %+v, %v", got, err)
	}
	if err := flat.Decode([]byte(flat.RowStart+`1"} too large`), &got); err == nil || err.Error() != "too large" {
		t.Errorf("a refused row gave %v", err)
	}
}
