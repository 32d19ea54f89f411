package flat

import (
	"strconv"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// msgpackReader only counts down the lengths in headers. It never allocates by
// them, so a header that lies runs into the end of the input.
type msgpackReader struct {
	rest    []byte
	left    []uint32 // entries to come in each open list or map
	scratch [64]byte
	err     error
}

func (r *msgpackReader) reset() { r.rest, r.left, r.err = nil, r.left[:0], nil }

func (r *msgpackReader) read() token {
	if len(r.left) > maxDepth {
		r.err = errTooDeep
	}
	if r.err != nil {
		return token{}
	}
	t, rest, err := r.next(r.rest)
	if err != nil {
		r.err = errMsgpack
		return token{}
	}
	r.rest = rest
	return t
}

func (r *msgpackReader) next(b []byte) (token, []byte, error) {
	switch msgp.NextType(b) {
	case msgp.StrType:
		data, rest, err := msgp.ReadStringZC(b)
		return token{text, data}, rest, err
	case msgp.BinType:
		data, rest, err := msgp.ReadBytesZC(b)
		return token{binary, data}, rest, err
	case msgp.NilType:
		return token{}, b[1:], nil
	case msgp.BoolType:
		v, rest, err := msgp.ReadBoolBytes(b)
		return boolToken(v), rest, err
	case msgp.IntType:
		v, rest, err := msgp.ReadInt64Bytes(b)
		return token{number, strconv.AppendInt(r.scratch[:0], v, 10)}, rest, err
	case msgp.UintType:
		v, rest, err := msgp.ReadUint64Bytes(b)
		return token{number, strconv.AppendUint(r.scratch[:0], v, 10)}, rest, err
	case msgp.Float32Type:
		v, rest, err := msgp.ReadFloat32Bytes(b)
		return token{number, strconv.AppendFloat(r.scratch[:0], float64(v), 'g', -1, 32)}, rest, err
	case msgp.Float64Type:
		v, rest, err := msgp.ReadFloat64Bytes(b)
		return token{number, strconv.AppendFloat(r.scratch[:0], v, 'g', -1, 64)}, rest, err
	case msgp.ArrayType:
		n, rest, err := msgp.ReadArrayHeaderBytes(b)
		r.left = append(r.left, n)
		return token{kind: list}, rest, err
	case msgp.MapType:
		n, rest, err := msgp.ReadMapHeaderBytes(b)
		r.left = append(r.left, n)
		return token{kind: object}, rest, err
	default:
		return r.extension(b)
	}
}

// extension does not trust NextType, which overlooks a time that ends the input.
func (r *msgpackReader) extension(b []byte) (token, []byte, error) {
	if v, rest, err := msgp.ReadTimeUTCBytes(b); err == nil && v.Year() >= 0 && v.Year() <= 9999 {
		return token{text, v.AppendFormat(r.scratch[:0], time.RFC3339Nano)}, rest, nil
	}
	rest, err := msgp.Skip(b)
	return token{kind: foreign}, rest, err
}

func (r *msgpackReader) element() bool {
	if r.err != nil {
		return false
	}
	top := len(r.left) - 1
	if r.left[top] == 0 {
		r.left = r.left[:top]
		return false
	}
	r.left[top]--
	return true
}

func (r *msgpackReader) key() ([]byte, bool) {
	if !r.element() {
		return nil, false
	}
	t := r.read()
	if t.kind == list || t.kind == object {
		r.err = errMsgpack
	}
	return t.data, r.err == nil
}

func (r *msgpackReader) failed() bool { return r.err != nil }

func (r *msgpackReader) finish() error {
	if r.err == nil && len(r.rest) > 0 {
		r.err = errTrailing
	}
	return r.err
}
