package service

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/cli"
)

// operator gives the operator's commands the service's own settings and declarations.
type operator struct {
	lifetime
	program *Program
	app     *App
}

func (o *operator) env(ctx context.Context) cli.Env {
	return cli.Env{
		Context: ctx,
		Open: func(ctx context.Context) (*ops.API, error) {
			return o.open(ctx, nats.MaxReconnects(-1))
		},
		Declared: func(ctx context.Context) (*ops.API, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			return o.open(ctx, nats.InProcessServer(nowhere{}), nats.RetryOnFailedConnect(true))
		},
		Stores: func() ([]ops.Store, error) {
			if o.app.Stores == nil {
				return nil, nil
			}
			return o.app.Stores()
		},
	}
}

func (o *operator) open(ctx context.Context, options ...nats.Option) (*ops.API, error) {
	p := o.program
	s, err := p.readSettings(os.Environ(), nil)
	if err != nil {
		return nil, err
	}
	config, err := p.configure(Operate, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	conn, err := s.connect(p.Name, options...)
	if err != nil {
		return nil, err
	}
	if o.app, err = p.declare(ctx, Operate, config, conn); err != nil {
		return nil, err
	}
	o.Defer(o.app.close)
	return ops.New(o.app.Engine), nil
}

// nowhere is a server that never answers, so that help needs no network.
type nowhere struct{}

func (nowhere) InProcessConn() (net.Conn, error) { return nil, errors.ErrUnsupported }
