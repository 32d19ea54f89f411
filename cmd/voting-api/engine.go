package main

import (
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/voting"
)

const (
	programName  = "voting" // names the service's own streams; changing it strands their state
	markerBucket = "v1-mappings"
)

// newEngine declares all that the settings ask for. It does no I/O.
func (s *settings) newEngine(conn *nats.Conn, log *slog.Logger) (*ratchet.Engine, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	cfg := ratchet.Config{Name: programName, Logger: log}
	if s.Processing {
		cfg.Bucket, cfg.Consumer, cfg.Markers = string(s.Bucket), string(s.Consumer), markerBucket
	}
	engine, err := ratchet.New(js, cfg)
	if err != nil {
		return nil, err
	}
	var opts voting.Options
	if s.Invites {
		if err := s.declareInvites(engine, conn, log, &opts); err != nil {
			return nil, err
		}
	}
	if s.Processing {
		voting.Sync(engine, lfx.New(engine, conn, lfx.Options{Unconfirmed: !s.Confirm, PassIDs: s.PassIDs}), opts)
	}
	return engine, nil
}

// idle reports that there is nothing to do, and so no need for NATS.
func (s *settings) idle() bool { return !s.Processing && !s.Invites }
