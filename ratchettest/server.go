package ratchettest

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
)

// Option changes a server's configuration.
type Option func(*embedded.Options)

// MaxStore limits a server's file storage to this many bytes.
func MaxStore(bytes int64) Option { return func(o *embedded.Options) { o.MaxStore = bytes } }

// MaxPayload limits one message to this many bytes. The default is 1 MiB.
func MaxPayload(bytes int) Option { return func(o *embedded.Options) { o.MaxPayload = bytes } }

// ServerConfig adds lines in the format of nats-server's configuration file, such as an authorization block.
func ServerConfig(lines string) Option {
	return func(o *embedded.Options) { o.Config += lines + "\n" }
}

// JetStreamConfig adds lines to the jetstream block of nats-server's configuration, such as limits or a domain.
func JetStreamConfig(lines string) Option {
	return func(o *embedded.Options) { o.JetStream += lines + "\n" }
}

func serverOptions(t testing.TB, opts []Option) embedded.Options {
	options := embedded.Options{Dir: t.TempDir(), Binary: os.Getenv("RATCHET_TEST_NATS_SERVER")}
	for _, opt := range opts {
		opt(&options)
	}
	return options
}

// Server is a JetStream server with file storage, on a free loopback port.
type Server struct {
	t      testing.TB
	server *embedded.Server
}

// NewServer starts a server.
func NewServer(t testing.TB, opts ...Option) *Server {
	t.Helper()
	server, err := embedded.Start(serverOptions(t, opts))
	must(t, err)
	t.Cleanup(server.Stop)
	return &Server{t, server}
}

// NewLeaf starts a hub, and a leaf node whose clients use the hub's JetStream.
// The options are the hub's. The leaf node is always the embedded server, so the two may differ in version.
func NewLeaf(t testing.TB, opts ...Option) (hub, leaf *Server) {
	t.Helper()
	port, err := embedded.FreePort()
	must(t, err)
	const share = `default_js_domain {"$G": ""}` // or else JetStream's subjects stay on each side
	hub = NewServer(t, append(opts, ServerConfig(fmt.Sprintf(`leafnodes {listen: "127.0.0.1:%d"}`+"\n"+share, port)))...)
	leaf = NewServer(t, func(o *embedded.Options) {
		o.Name, o.Binary, o.JetStream = "leaf", "", "enabled: false"
		o.Config = fmt.Sprintf(`leafnodes {remotes: [{url: "nats://127.0.0.1:%d"}]}`+"\n"+share, port)
	})
	js := leaf.Connect()
	defer js.Conn().Close()
	Eventually(t, func() error {
		_, err := js.AccountInfo(t.Context())
		return err
	})
	return hub, leaf
}

// URL is the server's address, which stays the same across restarts.
func (s *Server) URL() string { return s.server.URL() }

// Connect opens a new connection that reconnects quickly and never gives up. Its Conn method gives the
// connection itself.
func (s *Server) Connect(opts ...nats.Option) jetstream.JetStream {
	s.t.Helper()
	return connect(s.t, s.URL(), opts)
}

// Bucket creates a KV bucket that keeps this many revisions of each key, on a connection of its own.
func (s *Server) Bucket(name string, history uint8) jetstream.KeyValue {
	s.t.Helper()
	return bucket(s.t, s.Connect(), jetstream.KeyValueConfig{Bucket: name, History: history})
}

// Stream creates a stream that keeps the messages of these subjects, on a connection of its own.
func (s *Server) Stream(name string, subjects ...string) jetstream.Stream {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	stream, err := s.Connect().CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: subjects})
	must(s.t, err)
	return stream
}

// Stop shuts the server down and keeps its store.
func (s *Server) Stop() { s.server.Stop() }

// Start starts a stopped server on the same store and port. Clients reconnect shortly after it returns.
func (s *Server) Start() {
	s.t.Helper()
	must(s.t, s.server.Start())
}

// Restart is Stop and then Start.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

func connect(t testing.TB, url string, opts []nats.Option) jetstream.JetStream {
	t.Helper()
	const pause = 25 * time.Millisecond
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(pause), nats.ReconnectJitter(pause, pause), nats.Timeout(10 * time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the default prints to stderr
	}, opts...)...)
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func bucket(t testing.TB, js jetstream.JetStream, cfg jetstream.KeyValueConfig) jetstream.KeyValue {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	kv, err := js.CreateKeyValue(ctx, cfg)
	must(t, err)
	return kv
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("ratchettest: %v", err)
	}
}
