// Package fgaserver runs a real OpenFGA on loopback, on a PostgreSQL database of its own, for tests and benchmarks.
package fgaserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/internal/embedded"
)

// Command is the program to run. It must be on PATH.
const Command = "openfga"

// Server is one OpenFGA process.
type Server struct {
	// Addr is the host and port of its HTTP API, and DatabaseURL leads to its tables.
	Addr, DatabaseURL string

	postgresURL, database string
	args                  []string
	process               *exec.Cmd
}

// Start makes a database on the PostgreSQL server at postgresURL, and starts OpenFGA on it with any further flags.
func Start(postgresURL string, flags ...string) (*Server, error) {
	address, urlErr := url.Parse(postgresURL)
	httpPort, httpErr := embedded.FreePort()
	grpcPort, grpcErr := embedded.FreePort()
	if err := errors.Join(urlErr, httpErr, grpcErr); err != nil {
		return nil, err
	}
	s := &Server{Addr: fmt.Sprint("127.0.0.1:", httpPort), postgresURL: postgresURL, database: "ratchet_fga_" + strings.ToLower(rand.Text())}
	address.Path = "/" + s.database
	s.DatabaseURL = address.String()
	if err := s.administer("CREATE DATABASE " + s.database); err != nil {
		return nil, err
	}
	datastore := []string{"--datastore-engine=postgres", "--datastore-uri=" + s.DatabaseURL}
	if output, err := exec.Command(Command, append([]string{"migrate"}, datastore...)...).CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s migrate: %w: %s", Command, err, output), s.Close())
	}
	s.args = slices.Concat([]string{
		"run", "--http-addr=" + s.Addr, fmt.Sprint("--grpc-addr=127.0.0.1:", grpcPort),
		"--playground-enabled=false", "--metrics-enabled=false", "--log-level=none",
		"--datastore-max-open-conns=20", // PostgreSQL has 100 for everybody
	}, datastore, flags)
	if err := s.Restart(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL is what a client connects to.
func (s *Server) URL() string { return "http://" + s.Addr }

// Restart kills the process if it runs, starts it on the same data and address, and waits until it answers.
func (s *Server) Restart() error {
	s.Kill()
	process := exec.Command(Command, s.args...)
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(s.URL() + "/healthz"); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
	return fmt.Errorf("%s did not start within a minute", s.process)
}

// Kill ends the process without warning.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended by itself
		_ = s.process.Wait()
		s.process = nil
	}
}

// Close kills the process and drops its database.
func (s *Server) Close() error {
	s.Kill()
	return s.administer("DROP DATABASE " + s.database + " WITH (FORCE)")
}

func (s *Server) administer(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.postgresURL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
