// Package service makes a whole main out of a program's declarations: settings, the NATS connection, logs, probes,
// metrics, traces, a graceful stop, the operator's commands, the console, and a dev command that needs no server.
//
// Settings are environment variables, which "serve --help" lists. The package sets slog's default logger and
// OpenTelemetry's global providers, so a process runs one Program.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops/cli"
)

// A Program is what a main is made from. It needs only Config and Declare.
type Program struct {
	// Config is the engine's. A nil Logger becomes the service's own.
	Config ratchet.Config
	// Declare declares the program's entities, views and inboxes to app.Engine. It is called for the service, for
	// dev, for each operator's command and for --help, and NATS may be away. So it should do no I/O: give that to [App.Go].
	Declare func(ctx context.Context, app *App) error

	// Name is the command's name in help, traces and NATS, and replies come to _INBOX.{Name}. The default is Config.Name.
	Name string
	// Description heads the help.
	Description string
	// Version defaults to the version that Go recorded in the binary.
	Version string

	// Settings, if set, points to a struct of the program's own settings, which is filled before Configure and Declare.
	// Its fields have the tags env (as in github.com/caarlos0/env), envDefault and help.
	Settings any
	// Defaults replaces the defaults of settings, by variable: {"NATS_URL": "nats://nats:4222"}.
	Defaults map[string]string
	// Configure, if set, changes Config according to the settings. In the mode Serve it may return [ErrIdle].
	Configure func(mode Mode, config *ratchet.Config) error
	// Dev, if set, prepares dev's empty NATS server, before the settings are read. It creates the streams that views
	// and inboxes read, and may start stand-ins and write samples. Config's buckets are there without it.
	Dev func(ctx context.Context, box *Sandbox) error
	// Logs is where log lines go: JSON from the service, and text from dev. The default is standard output.
	Logs io.Writer
}

// Mode is what a program was started for.
type Mode int

// The modes.
const (
	Serve   Mode = iota // run the service
	Dev                 // run it on an embedded NATS server
	Operate             // run an operator's command, or print help; the engine does not run
)

// ErrIdle is for Program.Configure, when the settings leave nothing to do. The service is then ready, and does not connect.
var ErrIdle = errors.New("the settings leave nothing to do")

// Main runs the command in os.Args, and exits.
func Main(program Program) { os.Exit(Run(context.Background(), program, os.Args[1:])) }

type commandLine struct {
	Serve serveCommand `cmd:"" default:"1" help:"Run the service. This is the default; its --help lists the settings."`
	Dev   devCommand   `cmd:"" help:"Run the service and its console on an embedded NATS server, which keeps nothing."`
	cli.Commands
	Version versionCommand `cmd:"" help:"Print the version."`
}

// Run runs the command in args until it is done, ctx ends, or SIGINT or SIGTERM arrives. It returns the exit status:
// 0, 1 when the service fails or verify finds drift, 2 when an operator's command fails, or 80 for bad usage.
func Run(ctx context.Context, program Program, args []string) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	p := &program
	p.Name, p.Version = cmp.Or(p.Name, p.Config.Name), cmp.Or(p.Version, recordedVersion())
	if p.Name == "" || p.Declare == nil {
		fmt.Fprintln(os.Stderr, "service: a Program needs Config.Name and Declare")
		return 1
	}
	if p.Logs == nil {
		p.Logs = os.Stdout
	}
	operator := &operator{program: p}
	defer operator.close()
	return cli.RunGrammar(&commandLine{Serve: serveCommand{p}}, args, operator.env(ctx),
		kong.Name(p.Name), kong.Description(p.Description), kong.Bind(p), kong.BindTo(ctx, (*context.Context)(nil)))
}

func recordedVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

type versionCommand struct{}

func (versionCommand) Run(p *Program) error {
	_, err := fmt.Printf("%s %s %s %s/%s\n", p.Name, p.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
