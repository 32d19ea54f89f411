package service

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
)

// An App is what Program.Declare declares to.
type App struct {
	Mode      Mode
	Engine    *ratchet.Engine
	JetStream jetstream.JetStream
	Log       *slog.Logger
	// Mux is served on PORT. It has the probes and /metrics, and takes the program's own routes.
	Mux *http.ServeMux
	// Stores is for Declare to set. It gives the verify command the stores to compare.
	Stores func() ([]ops.Store, error)

	lifetime
}

// lifetime is what runs beside an engine, and what is freed after it.
type lifetime struct {
	tasks    []func(context.Context) error
	cleanUps []func()
}

// Go has task run beside the engine, and so not in an operator's command. Its context ends when the program
// is told to stop, and it must then return. If it returns an error before that, the program drains and exits with it.
func (l *lifetime) Go(task func(ctx context.Context) error) { l.tasks = append(l.tasks, task) }

// Defer has cleanUp run once the engine has drained and the tasks have returned. The last one runs first.
func (l *lifetime) Defer(cleanUp func()) { l.cleanUps = append(l.cleanUps, cleanUp) }

// run returns once all tasks have.
func (l *lifetime) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range l.tasks {
		group.Go(func() error {
			err := task(ctx)
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

func (l *lifetime) close() {
	for _, cleanUp := range slices.Backward(l.cleanUps) {
		cleanUp()
	}
}

// configure returns the engine's configuration, also with ErrIdle.
func (p *Program) configure(mode Mode, log *slog.Logger) (ratchet.Config, error) {
	config := p.Config
	if config.Logger == nil || mode == Operate {
		config.Logger = log
	}
	if p.Configure == nil {
		return config, nil
	}
	err := p.Configure(mode, &config)
	return config, err
}

// declare takes conn over. Close the app afterwards, unless there is an error.
func (p *Program) declare(ctx context.Context, mode Mode, config ratchet.Config, conn *nats.Conn) (_ *App, err error) {
	app := &App{Mode: mode, Log: config.Logger, Mux: http.NewServeMux()}
	app.Defer(conn.Close)
	defer func() {
		if err != nil {
			app.close()
		}
	}()
	if app.JetStream, err = jetstream.New(conn); err != nil {
		return nil, err
	}
	if app.Engine, err = ratchet.New(app.JetStream, config); err != nil {
		return nil, err
	}
	return app, p.Declare(ctx, app)
}
