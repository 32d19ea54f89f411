package ratchet

import "github.com/ratchet/ratchet/internal/flat"

// Decode replaces *into with the one JSON object or msgpack map in value. It is the
// default for Entity.Decode. Nesting is limited to 1,000 levels.
//
// A key matches a field's json tag, or else its name, in any letter case. An exact match wins,
// and of a repeated key the last counts. Unknown keys are dropped. Nothing in *into refers to value.
//
//	string    a UTF-8 string; a number, as plain decimal digits; a msgpack time, as RFC 3339
//	integers  a number or numeric string with a whole value: 3, 3.0, " 3 "
//	floats    a finite number or numeric string
//	bool      true, false, those words in any case with spaces around, 0, 1
//	slices    an array; []byte takes msgpack binary or base64 text
//	structs   an object; embedded structs are flattened
//	maps      an object; keys must be strings
//	any       anything, with numbers as json.Number
//
// A type with UnmarshalText, such as time.Time, gets the value as text, and one
// with only UnmarshalJSON gets it as JSON. Absent, null and "" all give the zero
// value: nil for a pointer, but an empty, non-nil slice or map.
//
// A row from package source/postgres differs in two ways: NULL gives nil and an empty
// value does not, and an untagged field such as SellerID also matches seller_id.
//
// The ratchet tag takes these options:
//
//	required  absent, null or "" is an error
//	lenient   a value of the wrong kind counts as absent, and a table need not have the column
//	deleted   any value but null or "" gives ErrDeleted, whatever else is wrong (top level only)
//	-         the field is never read, so one struct can serve as input and output
//
// An error names the field and the kind of value it needs, never the value.
func Decode[T any](value []byte, into *T) error { return flat.Decode(value, into) }
