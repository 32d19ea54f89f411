package pgtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/ratchet/ratchet/internal/embedded"
	"github.com/ratchet/ratchet/ratchettest"
)

// Server is a PostgreSQL server on loopback that one test may configure and crash.
type Server struct {
	t       testing.TB
	dir     string
	port    string
	process *exec.Cmd
}

// NewServer starts a server that has wal_level = logical, and then these lines in its configuration.
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	_, err := exec.LookPath("initdb")
	need(t, err == nil, "PostgreSQL's initdb and postgres on PATH")
	// The test's own directory is closed to the user that the server may have to run as.
	dir, err := os.MkdirTemp("", "ratchet-postgres")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	if os.Geteuid() == 0 {
		must(t, os.Chown(dir, nobody, nobody))
	}
	port, err := embedded.FreePort()
	must(t, err)
	s := &Server{t: t, dir: dir, port: strconv.Itoa(port)}
	if output, err := s.command("initdb", "-D", dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, output)
	}
	config := "wal_level = logical\nfsync = off\nshared_buffers = 16MB\n"
	for _, line := range settings {
		config += line + "\n"
	}
	must(t, os.WriteFile(filepath.Join(dir, "postgresql.conf"), []byte(config), 0o600))
	t.Cleanup(s.Crash)
	s.Start()
	return s
}

const nobody = 65534

// command drops root, which PostgreSQL refuses.
func (s *Server) command(name string, args ...string) *exec.Cmd {
	args = append([]string{name}, args...)
	if os.Geteuid() == 0 {
		id := strconv.Itoa(nobody)
		args = append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.dir
	return cmd
}

// URL is the address of the database postgres, for the superuser.
func (s *Server) URL() string { return "postgres://postgres@127.0.0.1:" + s.port + "/postgres" }

// Start starts a server that has crashed, and waits until it has recovered.
func (s *Server) Start() {
	s.t.Helper()
	s.process = s.command("postgres", "-D", s.dir, "-h", "127.0.0.1", "-p", s.port, "-k", "")
	must(s.t, s.process.Start())
	ratchettest.Eventually(s.t, func() error { return execute(s.URL(), "SELECT") })
}

// Crash ends all of the server's processes at once, with no checkpoint.
func (s *Server) Crash() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT) // fails if it has already gone
		_ = s.process.Wait()
		s.process = nil
	}
}

// Promote crashes the server and brings it back on a new timeline, as after a failover.
func (s *Server) Promote() {
	s.t.Helper()
	s.Crash()
	if output, err := s.command("touch", "standby.signal").CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, output)
	}
	s.Start()
	must(s.t, execute(s.URL(), "SELECT pg_promote()"))
}
