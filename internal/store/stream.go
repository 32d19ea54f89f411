// Package store reads and writes a JetStream stream as a key-value store, many keys to a round trip.
package store

import (
	"context"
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
	js     jetstream.JetStream
	wire   *wire.Client
	name   string
	prefix string
	api    string
	// via routes a bucket's writes into another JetStream domain or account.
	via string
	// own streams have no mirrors, which could answer a direct get with old data.
	own bool

	direct, replicated atomic.Bool
	// recent says that the server is 2.15 or later.
	recent atomic.Bool
}

// Own returns one of the engine's streams. It does no I/O.
func Own(js jetstream.JetStream, client *wire.Client, name, prefix string) *Stream {
	return &Stream{js: js, wire: client, name: name, prefix: prefix, api: APIPrefix(js), own: true}
}

// Bucket returns a KV bucket. It does no I/O.
func Bucket(js jetstream.JetStream, client *wire.Client, bucket string) *Stream {
	s := &Stream{js: js, wire: client, name: "KV_" + bucket, prefix: "$KV." + bucket + ".", api: APIPrefix(js)}
	if s.api != jetstream.DefaultAPIPrefix {
		s.via = s.api
	}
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

// Subject returns the subject that holds key.
func (s *Stream) Subject(key string) string { return s.prefix + key }

// Key is the inverse of Subject.
func (s *Stream) Key(subject string) string { return strings.TrimPrefix(subject, s.prefix) }

// Open checks that the stream exists and learns how it can be read. Until then, all reads go to its leader.
func (s *Stream) Open(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return nil, s.failed("open", err)
	}
	info := stream.CachedInfo()
	s.learn(info.Config)
	return info, nil
}

func (s *Stream) learn(config jetstream.StreamConfig) {
	s.direct.Store(config.AllowDirect)
	s.replicated.Store(config.Replicas > 1)
	var major, minor int
	_, _ = fmt.Sscanf(s.js.Conn().ConnectedServerVersion(), "%d.%d", &major, &minor) // unknown counts as old
	s.recent.Store(major > 2 || minor >= 15)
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

func (e missingError) Error() string { return string(e) + " does not exist" }
func (missingError) Unwrap() error   { return jetstream.ErrStreamNotFound }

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
