package flat

import (
	"bytes"
	"encoding"
	"encoding/base64"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// chunkSize is how much text shares one allocation. It is small, so that a
// string kept in a cache does not pin much.
const chunkSize = 512

// digits spells a number or numeric string in plain decimal.
func (d *decoder) digits(t token) ([]byte, bool) {
	if t.kind != number && t.kind != text {
		return nil, false
	}
	return plainDecimal(d.scratch[:0], t.data)
}

func (d *decoder) text(t token) ([]byte, bool) {
	if t.kind == number {
		digits, ok := d.digits(t)
		return digits, ok && d.spend(len(digits))
	}
	if t.kind == text && !utf8.Valid(t.data) {
		d.fail("needs text in UTF-8")
	}
	return t.data, t.kind == text
}

func (d *decoder) keep(data []byte) string {
	if len(data) > chunkSize/4 {
		return string(data)
	}
	if d.chunk.Cap()-d.chunk.Len() < len(data) {
		d.chunk = strings.Builder{}
		d.chunk.Grow(chunkSize)
	}
	start := d.chunk.Len()
	d.chunk.Write(data)
	return d.chunk.String()[start:]
}

func (d *decoder) setString(_ *plan, v reflect.Value, t token) bool {
	data, ok := d.text(t)
	v.SetString(d.keep(data))
	return ok
}

func (d *decoder) setInt(_ *plan, v reflect.Value, t token) bool {
	digits, _ := d.digits(t)
	n, err := strconv.ParseInt(string(digits), 10, 64)
	v.SetInt(n)
	return err == nil && !v.OverflowInt(n)
}

func (d *decoder) setUint(_ *plan, v reflect.Value, t token) bool {
	digits, _ := d.digits(t)
	n, err := strconv.ParseUint(string(digits), 10, 64)
	v.SetUint(n)
	return err == nil && !v.OverflowUint(n)
}

func (d *decoder) setFloat(_ *plan, v reflect.Value, t token) bool {
	digits, _ := d.digits(t)
	f, err := strconv.ParseFloat(string(digits), v.Type().Bits())
	v.SetFloat(f)
	return err == nil
}

func (d *decoder) setBool(_ *plan, v reflect.Value, t token) bool {
	switch t.kind {
	case number:
		digits, _ := d.digits(t)
		v.SetBool(string(digits) == "1")
		return v.Bool() || string(digits) == "0"
	case boolean, text:
		word := bytes.TrimSpace(t.data)
		v.SetBool(bytes.EqualFold(word, trueToken.data))
		return v.Bool() || len(word) == len(falseToken.data) && bytes.EqualFold(word, falseToken.data)
	default:
		return false
	}
}

func (d *decoder) setBytes(_ *plan, v reflect.Value, t token) bool {
	if t.kind == binary {
		v.SetBytes(bytes.Clone(t.data))
		return true
	}
	data, err := base64.StdEncoding.AppendDecode(nil, t.data)
	v.SetBytes(data)
	return t.kind == text && err == nil
}

// setByText drops the type's own error, which is likely to quote the value.
func (d *decoder) setByText(_ *plan, v reflect.Value, t token) bool {
	data, ok := d.text(t)
	return ok && v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(data) == nil
}
