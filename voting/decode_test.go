package voting_test

import (
	"encoding/json"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/voting"
)

func BenchmarkDecodeResponse(b *testing.B) {
	var fields any
	must(b, json.Unmarshal([]byte(`{`+responseFields+`"vote_id":"r","poll_id":"p"}`), &fields))
	for format, encode := range map[string]func(any) ([]byte, error){
		"json": json.Marshal, "msgpack": func(v any) ([]byte, error) { return msgp.AppendIntf(nil, v) },
	} {
		value, err := encode(fields)
		must(b, err)
		b.Run(format, func(b *testing.B) {
			b.SetBytes(int64(len(value)))
			b.ReportAllocs()
			for b.Loop() {
				if err := ratchet.Decode(value, new(voting.Response)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
