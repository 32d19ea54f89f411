// Package embedded runs JetStream servers on loopback, and a proxy that puts faults and distance between a
// client and a server. Tests use it through ratchettest; demos and benchmarks use it directly.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const startTimeout = time.Minute

// Options configure a Server. Only Dir is required.
type Options struct {
	Dir        string // holds the configuration and the store; created if missing
	Port       int    // client port on 127.0.0.1; 0 picks a free one
	Name       string // server name; default "embedded"
	MaxStore   int64  // bytes of file storage; 0 leaves the server's default
	MaxPayload int    // bytes in one message; 0 leaves the server's 1 MiB
	JetStream  string // further lines of the configuration's jetstream block
	Config     string // further lines of nats-server configuration
	Binary     string // a nats-server executable to run in place of the linked one
}

// Server is a JetStream server that keeps its store and its port across Stop and Start.
type Server struct {
	opts Options

	mu   sync.Mutex
	stop func() // nil while stopped
}

// Start starts a server and returns once it accepts clients.
func Start(opts Options) (*Server, error) {
	if opts.Dir == "" {
		return nil, errors.New("the embedded NATS server needs a directory")
	}
	opts.Name = cmp.Or(opts.Name, "embedded")
	if opts.Port == 0 {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		opts.Port = port
	}
	s := &Server{opts: opts}
	if err := s.Start(); err != nil {
		return nil, err
	}
	return s, nil
}

// Name is the server's name.
func (s *Server) Name() string { return s.opts.Name }

// Addr is the client address, as host:port.
func (s *Server) Addr() string { return loopback(s.opts.Port) }

// URL is the client address, as a NATS URL.
func (s *Server) URL() string { return "nats://" + s.Addr() }

// Start starts a stopped server again. It does nothing to one that is running.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		return nil
	}
	if err := awaitFree(s.opts.Port); err != nil {
		return fmt.Errorf("start NATS: %w", err)
	}
	config, err := s.writeConfig()
	if err != nil {
		return fmt.Errorf("configure NATS: %w", err)
	}
	if s.opts.Binary != "" {
		s.stop, err = runBinary(s.opts.Binary, config)
	} else {
		s.stop, err = runLinked(config)
	}
	if err != nil {
		return fmt.Errorf("start NATS on %s: %w", s.Addr(), err)
	}
	return nil
}

// Stop shuts the server down and waits for that. It does nothing to one that is stopped.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Running reports whether the server was started after it was last stopped.
func (s *Server) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop != nil
}

// writeConfig describes the server in a file, which the linked server and an executable both read.
func (s *Server) writeConfig() (path string, err error) {
	var text strings.Builder
	fmt.Fprintf(&text, "server_name: %q\nlisten: %q\n", s.opts.Name, s.Addr())
	fmt.Fprintf(&text, "jetstream {\nstore_dir: %q\n", s.opts.Dir)
	if s.opts.MaxStore > 0 {
		fmt.Fprintf(&text, "max_file_store: %d\n", s.opts.MaxStore)
	}
	text.WriteString(s.opts.JetStream + "\n}\n")
	if s.opts.MaxPayload > 0 {
		fmt.Fprintf(&text, "max_payload: %d\n", s.opts.MaxPayload)
	}
	text.WriteString(s.opts.Config + "\n")

	if err := os.MkdirAll(s.opts.Dir, 0o700); err != nil {
		return "", err
	}
	path = filepath.Join(s.opts.Dir, "nats.conf")
	return path, os.WriteFile(path, []byte(text.String()), 0o600)
}

func runLinked(config string) (stop func(), err error) {
	opts, err := server.ProcessConfigFile(config)
	if err != nil {
		return nil, err
	}
	opts.NoSigs, opts.NoLog = true, true
	srv, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	stop = func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	}
	srv.Start()
	if !srv.ReadyForConnections(startTimeout) {
		stop()
		return nil, fmt.Errorf("not ready after %s", startTimeout)
	}
	return stop, nil
}
