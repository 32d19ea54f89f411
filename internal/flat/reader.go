package flat

// kind is what a token holds, in either format.
type kind uint8

const (
	null kind = iota // also what a reader gives once it has failed
	text
	number
	boolean
	binary
	list
	object
	foreign // a msgpack extension that is not a time
)

// token is one scalar, or the start of a list or object. Numbers, booleans and
// times come as text, which is valid until the next read.
type token struct {
	kind kind
	data []byte
}

func (t token) blank() bool { return t.kind == null || t.kind == text && len(t.data) == 0 }

var (
	trueToken  = token{boolean, []byte("true")}
	falseToken = token{boolean, []byte("false")}
)

func boolToken(b bool) token {
	if b {
		return trueToken
	}
	return falseToken
}

// reader walks a value. After an error it yields nothing more.
type reader interface {
	// read takes the next value. A list or object is left open.
	read() token
	// element reports whether the open list has another value, and closes it if not.
	element() bool
	// key is element for the open object.
	key() ([]byte, bool)
	// failed reports whether there has been a syntax error.
	failed() bool
	// finish returns the syntax error, if any. Input left over is one.
	finish() error
}
