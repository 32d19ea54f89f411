// Command voting-api keeps the LFX platform's search index and access store in
// step with the polls, responses and results in the v1 bucket.
package main

import (
	"context"
	"os"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
)

// release is set by the linker, for builds that have no module or VCS information.
var release string

func main() {
	var p program
	logs := newLogBuffer(os.Stdout)
	status := service.Run(context.Background(), service.Program{
		Name:    "voting-api",
		Version: release,
		Description: "Syncs polls, responses and results from a NATS KV bucket to the LFX indexer and fga-sync. " +
			"Its settings are environment variables, such as NATS_URL. dev syncs a sample election, with stand-ins for the platform.",
		Config:    ratchet.Config{Name: programName},
		Settings:  &p.settings,
		Defaults:  map[string]string{"NATS_URL": "nats://nats:4222"},
		Configure: p.configure,
		Declare:   p.declare,
		Dev:       p.dev.start,
		Logs:      logs,
	}, os.Args[1:])
	logs.flush()
	os.Exit(status)
}
