package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

const (
	exitDrift   = 1
	exitFailure = 2
)

// failure is an error that is safe to print, with an exit status.
type failure struct {
	error
	code int
}

func (f failure) Error() string { return text.Line(strings.ReplaceAll(f.error.Error(), "\n", "; ")) }
func (f failure) Unwrap() error { return f.error }
func (f failure) ExitCode() int { return f.code }

type jsonFlag struct {
	JSON bool `help:"Print JSON."`
}

type yesFlag struct {
	Yes bool `short:"y" help:"Do not ask first."`
}

type detachFlag struct {
	Detach bool `help:"Return at once, and leave the work to the service."`
}

// A session is one run of one command.
type session struct {
	*printer
	api     *ops.API
	env     *Env
	answers *bufio.Reader
}

func (e *Env) run(format jsonFlag, command func(context.Context, *session) error) error {
	e.fill()
	ctx, stop := signal.NotifyContext(e.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	api, err := e.Open(ctx)
	if err == nil {
		defer api.Close()
		s := &session{newPrinter(e.Stdout, e.Stderr, format.JSON), api, e, bufio.NewReader(e.Stdin)}
		err = command(ctx, s)
		s.endProgress()
		if err == nil {
			err = s.err
		}
	}
	if _, coded := errors.AsType[failure](err); err == nil || coded {
		return err
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return failure{err, exitFailure}
}

// confirm asks a question, to which only "y" or "yes" is a yes.
func (s *session) confirm(ctx context.Context, flag yesFlag, question string) bool {
	if flag.Yes {
		return true
	}
	s.endProgress()
	_, _ = fmt.Fprintf(s.stderr, "%s [y/N] ", text.Line(question))
	answer := make(chan string, 1)
	go func() {
		line, _ := s.answers.ReadString('\n')
		answer <- line
	}()
	var line string
	select {
	case line = <-answer:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(line, "\n") || !isTerminal(s.env.Stdin) {
		_, _ = fmt.Fprintln(s.stderr)
	}
	line = strings.ToLower(strings.TrimSpace(line))
	return line == "y" || line == "yes"
}

// warnIfStopped tells whoever queued work that nothing is there to do it.
func (s *session) warnIfStopped(ctx context.Context) (stopped bool) {
	running, err := s.api.Running(ctx)
	if stopped = err == nil && !running; stopped {
		s.remark("No instance is running. The work is stored, and begins when one starts.")
	}
	return stopped
}
