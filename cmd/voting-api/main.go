// Command voting-api keeps the LFX platform's search index and access store in
// step with the polls, responses and results in the v1 bucket.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/ratchet/ratchet/ops/cli"
)

type commandLine struct {
	Serve serveCommand `cmd:"" default:"1" help:"Run the service. This is the default; its --help lists the settings."`
	Dev   devCommand   `cmd:"" help:"Sync a sample election on an embedded NATS server, with stand-ins for the platform."`
	cli.Commands
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var line commandLine
	command := kong.Parse(&line,
		kong.Name("voting-api"),
		kong.Description("Syncs polls, responses and results from a NATS KV bucket to the LFX indexer and fga-sync. "+
			"Its settings are environment variables, such as NATS_URL."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.ShortUsageOnError(),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command.FatalIfErrorf(command.Run(opsEnv()))
}
