// Package cli puts [ops.API] on the command line: status, explain, waiting, dead,
// resync, verify, console, and a command for each kind of [ops.Activity].
//
// Package service mounts them. Without it, a program calls [Run], or embeds
// [Commands] in a kong grammar of its own and calls [RunGrammar].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/ratchet/ratchet/ops"
)

// Commands is the kong grammar. Running a command needs a *[Env] to be bound.
// Its error implements [kong.ExitCoder]: 1 for drift, 2 for a failure.
type Commands struct {
	Status   statusCommand    `cmd:"" help:"Show the backlog, the instances, the neighbours, and what waits or is dead."`
	Explain  explainCommand   `cmd:"" help:"Show one record's fate, and what to do next."`
	Waiting  waitingCommand   `cmd:"" help:"Show what waits, grouped by what it waits for."`
	Dead     deadCommands     `cmd:"" help:"List, show, replay or discard dead letters."`
	Events   eventCommands    `cmd:"" help:"List, signal, cancel or try an inbox's events."`
	Vanished vanishedCommands `cmd:"" help:"List or confirm the removals that look like an accident."`
	Resync   resyncCommand    `cmd:"" help:"Send the newest revisions again, through the running service."`
	Verify   verifyCommand    `cmd:"" help:"Compare what should be live with what is. Exits with 1 on drift."`
	Console  consoleCommand   `cmd:"" help:"Serve the web console on loopback."`
}

// Env is what the commands need from the program that mounts them.
type Env struct {
	// Open connects to NATS and returns the API of an engine that has the
	// program's declarations and is not running. It is required.
	Open func(ctx context.Context) (*ops.API, error)
	// Declared is Open without a connection, for finding the commands of the program's activities. The default is Open.
	Declared func(ctx context.Context) (*ops.API, error)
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
func Run(args []string, env Env) int { return RunGrammar(&Commands{}, args, env) }

// RunGrammar is Run for a kong grammar that embeds [Commands]. It adds a command for each kind of
// activity that the program declares. An error of the grammar's own commands gives the status 1.
func RunGrammar(grammar any, args []string, env Env, options ...kong.Option) int {
	env.fill()
	exit := -1
	options = append(options, kong.Writers(env.Stdout, env.Stderr), kong.Exit(func(code int) { exit = code }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	parser := kong.Must(grammar, options...)
	var undeclared error
	if len(args) > 0 && !hasCommand(parser, args[0]) {
		var more []kong.Option
		more, undeclared = env.activityCommands(parser)
		parser = kong.Must(grammar, append(options, more...)...)
	}
	command, err := parser.Parse(args)
	switch {
	case exit >= 0: // --help
		return exit
	case err == nil:
		err = command.Run(&env)
	case undeclared != nil:
		err = fmt.Errorf("%w (see --help); the program's own commands are unknown: %w", err, undeclared)
	default:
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
	return 1
}

func hasCommand(parser *kong.Kong, name string) bool {
	return slices.ContainsFunc(parser.Model.Children, func(n *kong.Node) bool { return n.Name == name })
}

func (e *Env) fill() {
	if e.Declared == nil {
		e.Declared = e.Open
	}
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
