// Package openfga keeps an OpenFGA store's tuples in step with synced entities.
//
// A record is one object. Its Build states the object's tuples for the relations that it owns, and the sink makes the
// store equal to that. A removal needs no code, and neither does verify. Other relations are never touched.
package openfga
