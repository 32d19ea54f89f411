package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/console"
)

const devConsolePort = 8099

// A Sandbox is what the dev command runs a program in: a NATS server on loopback that is deleted afterwards.
type Sandbox struct {
	// URL is the server's. JetStream is a connection to it, apart from the program's.
	URL       string
	JetStream jetstream.JetStream
	// Environ is what the settings are read from: the process's environment without NATS_*, unless Program.Dev
	// changes it. In dev, HOST is 127.0.0.1 by default, and PORT a free one.
	Environ []string
	// Buttons are shown on the console's overview.
	Buttons []console.Action
	// Quiet leaves it to the program to tell the user the addresses.
	Quiet bool
	// ConsoleURL and HTTPURL are set by the time the tasks given to Go start.
	ConsoleURL, HTTPURL string

	lifetime
}

type devCommand struct {
	NATSPort    uint16  `name:"nats-port" default:"4222" help:"Port of the embedded NATS server, on loopback; 0 picks a free one."`
	ConsolePort *uint16 `help:"Port of the web console, on loopback. The default is 8099, or a free one if that is taken."`
}

func (c *devCommand) Run(ctx context.Context, p *Program) error {
	box := &Sandbox{Environ: slices.DeleteFunc(os.Environ(), isNATSSetting)}
	defer box.close()
	err := box.start(p.Name, c.NATSPort)
	if err == nil && p.Dev != nil {
		err = p.Dev(ctx, box)
	}
	if err == nil {
		err = c.serve(ctx, p, box)
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (box *Sandbox) start(name string, port uint16) error {
	dir, err := os.MkdirTemp("", name+"-dev-")
	if err != nil {
		return fmt.Errorf("dev needs a directory to write to; set TMPDIR: %w", err)
	}
	box.Defer(func() { _ = os.RemoveAll(dir) })
	js, stop, err := startNATS(dir, port)
	if err != nil {
		return fmt.Errorf("%w; choose another port with --nats-port", err)
	}
	box.Defer(stop)
	box.URL, box.JetStream = js.Conn().ConnectedUrl(), js
	return nil
}

func (c *devCommand) serve(ctx context.Context, p *Program, box *Sandbox) error {
	s, err := p.readSettings(append(box.Environ, "NATS_URL="+box.URL), map[string]string{"HOST": "127.0.0.1", "PORT": "0"})
	if err != nil {
		return err
	}
	config, err := p.configure(Dev, slog.New(slog.NewTextHandler(p.Logs, s.logOptions())))
	if err != nil {
		return err
	}
	slog.SetDefault(config.Logger)
	if err := errors.Join(box.ensureBucket(ctx, config.Bucket), box.ensureBucket(ctx, config.Markers)); err != nil {
		return err
	}
	metrics, stopTelemetry, err := p.startTelemetry(ctx, config.Logger)
	if err != nil {
		return err
	}
	box.Defer(stopTelemetry)
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := s.connect(p.Name, s.keepTrying(config.Logger)...)
	if err != nil {
		return err
	}
	app, err := p.declare(ctx, Dev, config, conn)
	if err != nil {
		return err
	}
	defer app.close()
	web, err := c.listen(ops.New(app.Engine), box.Buttons)
	if err != nil {
		return err
	}
	box.ConsoleURL, box.HTTPURL = web.URL(), "http://"+listener.Addr().String()
	if !box.Quiet {
		fmt.Printf(devIntroduction, p.Name, box.URL, box.ConsoleURL, box.HTTPURL)
	}
	app.Go(web.Serve)
	app.Go(box.run)
	return app.work(ctx, listener, metrics)
}

func (box *Sandbox) ensureBucket(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	_, err := box.JetStream.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, History: 10})
	if errors.Is(err, jetstream.ErrBucketExists) {
		return nil
	}
	return err
}

// listen opens the console on the chosen port, or else on any that is free.
func (c *devCommand) listen(api *ops.API, buttons []console.Action) (*console.Console, error) {
	if c.ConsolePort != nil {
		return console.Listen(api, int(*c.ConsolePort), buttons...)
	}
	if web, err := console.Listen(api, devConsolePort, buttons...); err == nil {
		return web, nil
	}
	return console.Listen(api, 0, buttons...)
}

const devIntroduction = `%s dev: the service, on a NATS server that keeps nothing when you stop. Ctrl-C stops.

  NATS     %s
  Console  %s
  HTTP     %s (/readyz, /metrics)

`
