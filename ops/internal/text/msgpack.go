package text

import (
	"bytes"
	"encoding/json"

	"github.com/tinylib/msgp/msgp"
)

// maxIndent keeps indentation from growing with the square of a value's size.
const maxIndent = 20

// Msgpack returns a msgpack map as JSON, for reading. It returns false for anything else.
func Msgpack(value []byte) ([]byte, bool) {
	if msgp.NextType(value) != msgp.MapType {
		return nil, false
	}
	var flat, indented bytes.Buffer
	if rest, err := msgp.Skip(value); err != nil || len(rest) > 0 {
		return nil, false
	}
	if _, err := msgp.UnmarshalAsJSON(&flat, value); err != nil {
		return nil, false
	}
	if tooDeep(flat.Bytes()) || json.Indent(&indented, flat.Bytes(), "", "  ") != nil {
		return flat.Bytes(), true
	}
	return indented.Bytes(), true
}

func tooDeep(document []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for depth := 0; depth <= maxIndent; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return true
}
