// Package cli puts [ops.API] on the command line: status, explain, waiting, dead,
// resync, verify and console.
//
// A program with no other commands calls [Run]. One that uses kong embeds
// [Commands] in its grammar and binds a *[Env].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"

	"github.com/ratchet/ratchet/ops"
)

// Commands is the kong grammar. Running a command needs a *[Env] to be bound.
// Its error implements [kong.ExitCoder]: 1 for drift, 2 for a failure.
type Commands struct {
	Status  statusCommand  `cmd:"" help:"Show the backlog, the instances, the neighbours, and what waits or is dead."`
	Explain explainCommand `cmd:"" help:"Show one record's fate, and what to do next."`
	Waiting waitingCommand `cmd:"" help:"Show what waits, grouped by what it waits for."`
	Dead    deadCommands   `cmd:"" help:"List, show, replay or discard dead letters."`
	Resync  resyncCommand  `cmd:"" help:"Send the newest revisions again, through the running service."`
	Verify  verifyCommand  `cmd:"" help:"Compare what should be live with what is. Exits with 1 on drift."`
	Console consoleCommand `cmd:"" help:"Serve the web console on loopback."`
}

// Env is what the commands need from the program that mounts them.
type Env struct {
	// Open connects to NATS and returns the API of an engine that has the
	// program's declarations and is not running. It is required.
	Open func(ctx context.Context) (*ops.API, error)
	// Stores returns verify's readers of the sinks that bring none of their own: see [ops.AddStore].
	Stores func() ([]ops.Store, error)
	// Context ends a command early. By default only SIGINT and SIGTERM do.
	Context context.Context
	// Stdin, Stdout and Stderr default to the process's own. Results go to
	// Stdout; questions and progress go to Stderr.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run runs the command in args, which excludes the program's name, and returns
// the exit status: 0, 1 for drift, 2 for a failure, or 80 for bad usage.
func Run(args []string, env Env) int {
	env.fill()
	var commands Commands
	exit := -1
	parser := kong.Must(&commands, kong.Writers(env.Stdout, env.Stderr), kong.Exit(func(code int) { exit = code }))
	command, err := parser.Parse(args)
	if exit >= 0 { // --help
		return exit
	}
	if err == nil {
		err = command.Run(&env)
	} else {
		err = fmt.Errorf("%w (see --help)", err)
	}
	if err == nil {
		return 0
	}
	parser.Errorf("%s", failure{error: err})
	if coder, ok := errors.AsType[interface {
		error
		kong.ExitCoder
	}](err); ok {
		return coder.ExitCode()
	}
	return exitFailure
}

func (e *Env) fill() {
	if e.Context == nil {
		e.Context = context.Background()
	}
	if e.Stdin == nil {
		e.Stdin = os.Stdin
	}
	if e.Stdout == nil {
		e.Stdout = os.Stdout
	}
	if e.Stderr == nil {
		e.Stderr = os.Stderr
	}
}
