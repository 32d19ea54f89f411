package proof

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ratchettest"
)

const (
	program      = "library"
	sourceBucket = "catalogue"
	sourceStream = "KV_" + sourceBucket
	markerBucket = "markers"

	// The engine's own streams.
	stateStream = "RATCHET_STATE_" + program
	statePrefix = "ratchet." + program + ".state."
	jobsStream  = "RATCHET_JOBS_" + program
	jobsPrefix  = "ratchet." + program + ".jobs."
)

// platform is a server or a cluster.
type platform interface {
	Connect(...nats.Option) jetstream.JetStream
	Bucket(name string, history uint8) jetstream.KeyValue
}

// world is everything around the engines: NATS, the source, the neighbours, and what they should come to hold.
type world struct {
	t      *testing.T
	server *ratchettest.Server // where instances connect, unless they are told otherwise
	js     jetstream.JetStream
	log    logBuffer
	purged atomic.Bool
	// The directory's sink stands for its health. Its answers come from the catalogue.
	index, access, directory *ratchettest.Sink
	// stores are further sinks, which the engines call as functions.
	stores stores

	mu sync.Mutex
	catalogue
	edition int
}

// newWorld starts a server with a source that keeps 20 revisions, and runs the test in parallel.
func newWorld(t *testing.T, opts ...ratchettest.Option) *world {
	t.Parallel()
	server := ratchettest.NewServer(t, opts...)
	return newWorldOn(t, server, server, 20)
}

func newWorldOn(t *testing.T, nats platform, server *ratchettest.Server, history uint8) *world {
	nats.Bucket(sourceBucket, history)
	nats.Bucket(markerBucket, 1)
	js := nats.Connect()
	w := &world{
		t: t, server: server, js: js,
		index:     ratchettest.NewSink(t, js.Conn(), "index.>"),
		access:    ratchettest.NewSink(t, js.Conn(), "access.>"),
		directory: ratchettest.NewSink(t, js.Conn(), "directory.>"),
		catalogue: catalogue{shelves: map[string]shelf{}, books: map[string]book{}, listed: map[string]bool{}},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the engines' last words:\n%s", w.log.tail(40))
		}
	})
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// write stores messages in the source, trying until each is acknowledged. Their keys must differ.
func (w *world) write(messages ...*nats.Msg) {
	w.t.Helper()
	ratchettest.Eventually(w.t, func() error {
		failures := make([]error, len(messages))
		var writers sync.WaitGroup
		for first := range min(len(messages), 32) {
			writers.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
				defer cancel()
				for i := first; i < len(messages); i += 32 {
					if failures[i] = ctx.Err(); failures[i] == nil {
						_, failures[i] = w.js.PublishMsg(ctx, messages[i])
					}
				}
			})
		}
		writers.Wait()
		var left []*nats.Msg
		var last error
		for i, err := range failures {
			if err != nil {
				left, last = append(left, messages[i]), err
			}
		}
		messages = left
		return last
	})
}

func revision(key string, value []byte) *nats.Msg {
	return &nats.Msg{Subject: "$KV." + sourceBucket + "." + key, Data: value}
}

func (w *world) encode(key string, record any) *nats.Msg {
	value, err := json.Marshal(record)
	w.must(err)
	return revision(key, value)
}

// putShelf and putBooks give each record an edition that is higher than any before it.
func (w *world) putShelf(id string, s shelf) {
	w.t.Helper()
	w.mu.Lock()
	w.edition++
	s.Edition = w.edition
	w.shelves[id] = s
	w.mu.Unlock()
	w.write(w.encode("shelf."+id, s))
}

func (w *world) putBooks(b book, ids ...string) {
	w.t.Helper()
	w.mu.Lock()
	w.edition++
	b.Edition = w.edition
	var messages []*nats.Msg
	for _, id := range ids {
		w.books[id] = b
		messages = append(messages, w.encode("book."+id, b))
	}
	w.mu.Unlock()
	w.write(messages...)
}

// remove deletes a key such as "book.b". The operation is DEL or PURGE.
func (w *world) remove(key, operation string) {
	w.t.Helper()
	w.forget(key)
	tombstone := revision(key, nil)
	tombstone.Header = nats.Header{"KV-Operation": {operation}}
	if operation == "PURGE" {
		w.purged.Store(true)
		tombstone.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	w.write(tombstone)
}

// forget stops expecting a key downstream.
func (w *world) forget(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if id, isBook := strings.CutPrefix(key, "book."); isBook {
		delete(w.books, id)
	} else {
		delete(w.shelves, strings.TrimPrefix(key, "shelf."))
	}
}

// list adds names to the directory.
func (w *world) list(names ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		w.listed[name] = true
	}
}

func (w *world) find(conn *nats.Conn) func(context.Context, string) (string, error) {
	return func(ctx context.Context, name string) (string, error) {
		reply, err := conn.RequestWithContext(ctx, "directory."+name, nil)
		if err != nil {
			return "", err
		}
		if ratchettest.Confirm(reply.Data) != nil {
			return "", errors.New("the directory failed")
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.lookUp(name)
	}
}

// series returns n IDs that start with prefix.
func series(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = prefix + strconv.Itoa(i)
	}
	return ids
}

func (w *world) consumer() (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	consumer, err := w.js.Consumer(ctx, sourceStream, program)
	if err != nil {
		return nil, fmt.Errorf("the consumer: %w", err)
	}
	return consumer.CachedInfo(), nil
}
