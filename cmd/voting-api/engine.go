package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/service"
	"github.com/ratchet/ratchet/voting"
)

const (
	programName  = "voting" // names the service's own streams; changing it strands their state
	markerBucket = "v1-mappings"
)

type program struct {
	settings
	dev sandbox
}

func (p *program) configure(mode service.Mode, config *ratchet.Config) error {
	switch mode {
	case service.Serve:
		tuneCollector()
	case service.Dev:
		p.ITXConfig, config.Logger = p.dev.itx, p.dev.screen.logger(config.Logger)
	case service.Operate:
		p.Processing, p.Invites = true, true // what is stored can be looked at, whatever is switched on here
	}
	if p.Processing {
		config.Logger.Info("Event processing is ENABLED - initializing event processor", "bucket", p.Bucket, "consumer", p.Consumer)
		config.Bucket, config.Consumer, config.Markers = string(p.Bucket), string(p.Consumer), markerBucket
		return nil
	}
	config.Logger.Info("Event processing is DISABLED")
	if !p.Invites {
		return service.ErrIdle
	}
	return nil
}

// declare declares all that the settings ask for.
func (s *settings) declare(_ context.Context, app *service.App) error {
	engine, conn := app.Engine, app.JetStream.Conn()
	var opts voting.Options
	if s.Invites {
		if err := s.declareInvites(engine, conn, app.Log, &opts); err != nil {
			return err
		}
	}
	if s.Processing {
		voting.Sync(engine, lfx.New(engine, conn, lfx.Options{Unconfirmed: !s.Confirm, PassIDs: s.PassIDs}), opts)
		app.Go(func(context.Context) error {
			app.Log.Info("Event processor started in background")
			return nil
		})
	}
	app.Stores = func() ([]ops.Store, error) {
		return voting.Stores(s.OpenSearchURL, s.OpenSearchIndex, s.OpenFGAURL, s.OpenFGAStore)
	}
	return nil
}

// tuneCollector spends some of the pod's memory on fewer collections, unless the operator has chosen.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(88 << 20)
	}
}
