// Package store reads and writes a JetStream stream as a key-value store, many keys to a round trip.
package store

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/wire"
)

const (
	streamWindow = 1024
	// apiWindow is small because a server drops every queued API request, anyone's, once 10,000 wait.
	apiWindow = 128
)

// Stream is a stream whose subjects are a prefix followed by a key.
type Stream struct {
	js   jetstream.JetStream
	wire *wire.Client
	name string
	api  string
	// prefix starts the subjects that are written. Those of a mirror are read under another.
	prefix string
	// via routes a bucket's writes into another JetStream domain or account.
	via string
	// own streams hold an EpochKey, and their layout is learnt again with each heartbeat.
	own bool

	layout     atomic.Pointer[layout]
	generation atomic.Pointer[generation]
	// misses counts the keys that Get has asked for since it last found one.
	misses atomic.Int64
}

// EpochKey is always present in the engine's own streams.
const EpochKey = "epoch"

// Own returns one of the engine's streams. It does no I/O.
func Own(js jetstream.JetStream, client *wire.Client, name, prefix string) *Stream {
	s := newStream(js, client, name, prefix)
	s.own = true
	return s
}

// Bucket returns a KV bucket. It does no I/O.
func Bucket(js jetstream.JetStream, client *wire.Client, bucket string) *Stream {
	s := newStream(js, client, "KV_"+bucket, bucketPrefix(bucket))
	if s.api != jetstream.DefaultAPIPrefix {
		s.via = s.api
	}
	return s
}

// Named returns any stream, whose keys are whole subjects. It does no I/O.
func Named(js jetstream.JetStream, client *wire.Client, name string) *Stream {
	return newStream(js, client, name, "")
}

func bucketPrefix(bucket string) string { return "$KV." + bucket + "." }

func newStream(js jetstream.JetStream, client *wire.Client, name, prefix string) *Stream {
	s := &Stream{js: js, wire: client, name: name, prefix: prefix, api: APIPrefix(js)}
	s.layout.Store(&layout{prefix: prefix})
	s.generation.Store(&generation{})
	return s
}

// APIPrefix returns what the subjects of js's API requests start with.
func APIPrefix(js jetstream.JetStream) string {
	switch options := js.Options(); {
	case options.Domain != "":
		return "$JS." + options.Domain + ".API."
	case options.APIPrefix != "":
		return strings.TrimSuffix(options.APIPrefix, ".") + "."
	}
	return jetstream.DefaultAPIPrefix
}

// Name returns the stream's name.
func (s *Stream) Name() string { return s.name }

// Subject returns the subject that holds key. For a bucket that is a mirror, it is right only after Open.
func (s *Stream) Subject(key string) string { return s.layout.Load().prefix + key }

// Key is the inverse of Subject.
func (s *Stream) Key(subject string) string {
	return strings.TrimPrefix(subject, s.layout.Load().prefix)
}

// Adopt takes what Subject returned before Open, here or on another instance, and returns what it does now.
// It reports false for a subject of another stream.
func (s *Stream) Adopt(subject string) (string, bool) {
	key, ours := strings.CutPrefix(subject, s.prefix)
	return s.Subject(key), ours
}

func (s *Stream) failed(verb string, err error) error { return Failed(verb, s.name, err) }

// Failed says which stream or bucket err is about. It returns nil for nil.
func Failed(verb, stream string, err error) error {
	if err == nil {
		return nil
	}
	what := "stream " + stream
	if bucket, ok := strings.CutPrefix(stream, "KV_"); ok {
		what = "bucket " + bucket
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return missingError(what)
	}
	return fmt.Errorf("%s %s: %w", verb, what, err)
}

type missingError string

func (e missingError) Error() string {
	if strings.HasPrefix(string(e), "stream RATCHET_") { // the engine makes its own
		return string(e) + " does not exist"
	}
	return string(e) + " does not exist: create it, or correct its name"
}

func (missingError) Unwrap() error { return jetstream.ErrStreamNotFound }

// Entry is a stored message. Seq is 0 when there is none.
type Entry struct {
	Key  string
	Seq  uint64
	Time time.Time
	Data []byte
	// Deleted is set on a KV delete, purge or expiry marker.
	Deleted bool
}

// IsTombstone reports whether a bucket's message says that its key is gone.
func IsTombstone(header nats.Header) bool {
	operation := header.Get("KV-Operation")
	return operation == "DEL" || operation == "PURGE" || header.Get(jetstream.MarkerReasonHeader) != ""
}
