package flat

import (
	"errors"
	"io"

	"github.com/go-faster/jx"
)

type jsonReader struct {
	dec     jx.Decoder
	objects []jx.ObjIter
	lists   []jx.ArrIter
	err     error
}

func (r *jsonReader) reset() {
	r.dec.ResetBytes(nil)
	clear(r.objects[:cap(r.objects)]) // their keys point into the input
	r.objects, r.lists, r.err = r.objects[:0], r.lists[:0], nil
}

func (r *jsonReader) read() token {
	if len(r.objects)+len(r.lists) > maxDepth {
		r.err = errTooDeep
	}
	if r.err != nil {
		return token{}
	}
	t, err := r.next()
	if err != nil {
		r.err = errJSON
		return token{}
	}
	return t
}

func (r *jsonReader) next() (token, error) {
	switch r.dec.Next() {
	case jx.String:
		data, err := r.dec.StrBytes()
		return token{text, data}, err
	case jx.Number:
		data, err := r.dec.Raw()
		return token{number, data}, err
	case jx.Bool:
		b, err := r.dec.Bool()
		return boolToken(b), err
	case jx.Null:
		return token{}, r.dec.Null()
	case jx.Array:
		it, err := r.dec.ArrIter()
		r.lists = append(r.lists, it)
		return token{kind: list}, err
	case jx.Object:
		it, err := r.dec.ObjIter()
		r.objects = append(r.objects, it)
		return token{kind: object}, err
	default:
		return token{}, errJSON
	}
}

func (r *jsonReader) element() bool {
	if r.err != nil {
		return false
	}
	it := &r.lists[len(r.lists)-1]
	if it.Next() {
		return true
	}
	if it.Err() != nil {
		r.err = errJSON
	}
	r.lists = r.lists[:len(r.lists)-1]
	return false
}

func (r *jsonReader) key() ([]byte, bool) {
	if r.err != nil {
		return nil, false
	}
	it := &r.objects[len(r.objects)-1]
	if it.Next() {
		return it.Key(), true
	}
	if it.Err() != nil {
		r.err = errJSON
	}
	r.objects = r.objects[:len(r.objects)-1]
	return nil, false
}

func (r *jsonReader) failed() bool { return r.err != nil }

func (r *jsonReader) finish() error {
	// Skip reports a bare io.EOF only when nothing but white space is left.
	if r.err == nil && (r.dec.Next() != jx.Invalid || !errors.Is(r.dec.Skip(), io.EOF)) {
		r.err = errTrailing
	}
	return r.err
}
