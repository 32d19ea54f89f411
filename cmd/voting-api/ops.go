package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/cli"
	"github.com/ratchet/ratchet/voting"
)

// opsEnv gives the operator's commands the service's own settings and declarations.
func opsEnv() *cli.Env {
	return &cli.Env{
		Open: func(context.Context) (*ops.API, error) {
			s, err := readSettings(os.Environ())
			if err != nil {
				return nil, err
			}
			s.Processing, s.Invites = true, true // what is stored can be looked at, whatever is switched on here
			conn, err := s.connect(nats.MaxReconnects(-1))
			if err != nil {
				return nil, err
			}
			engine, err := s.newEngine(conn, slog.New(slog.DiscardHandler))
			return ops.New(engine), err
		},
		Stores: func() ([]ops.Store, error) {
			s, err := readSettings(os.Environ())
			if err != nil {
				return nil, err
			}
			return voting.Stores(s.OpenSearchURL, s.OpenSearchIndex, s.OpenFGAURL, s.OpenFGAStore)
		},
	}
}
