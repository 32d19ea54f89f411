package flat

import (
	"fmt"
	"reflect"
)

// Check returns why Decode would fail on every value, if it would.
func Check[T any]() error {
	typ := reflect.TypeFor[T]()
	p, err := planFor(typ)
	if err == nil && !p.takesObject {
		return fmt.Errorf("cannot decode a record into %s: use a struct or a map, or bring a decoder", typ)
	}
	return err
}
