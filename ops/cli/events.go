package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type eventCommands struct {
	List   eventListCommand   `cmd:"" default:"withargs" help:"List an inbox's events that have not ended, or those of one state."`
	Signal eventSignalCommand `cmd:"" help:"Send an event a signal."`
	Cancel eventCancelCommand `cmd:"" help:"Ask an event to stop. Its handler can still undo its work."`
	Try    eventTryCommand    `cmd:"" help:"Try an event now that waits for a retry."`
}

type eventListCommand struct {
	Inbox string `arg:"" optional:"" help:"Needed if the program has several."`
	State string `help:"queued, running, sleeping, awaiting (a signal), waiting (for a retry), done, cancelled or dead."`
	pageFlags
	jsonFlag
}

func (c *eventListCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		if names := s.api.Inboxes(); c.Inbox == "" && len(names) == 1 {
			c.Inbox = names[0]
		} else if c.Inbox == "" && len(names) > 1 {
			return errors.New("name one of the inboxes: " + strings.Join(names, ", "))
		}
		page, err := s.api.Events(ctx, c.Inbox, ops.State(strings.ToLower(strings.TrimSpace(c.State))), c.query(""))
		if err != nil {
			return err
		}
		s.result(page, func() { c.print(s, page) })
		return nil
	})
}

func (c *eventListCommand) print(s *session, page ops.Page[ops.Event]) {
	if len(page.Items) == 0 {
		s.line("No such events.")
		return
	}
	stamp := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	rows := table{{"KEY", "STATE", "ADDED", "UNTIL", "STEP"}}
	for _, event := range page.Items {
		rows.row(event.Key, string(event.State), stamp(event.Added), stamp(event.Until), event.Step)
	}
	s.table("", rows)
	command := []string{"events", "list", c.Inbox}
	if c.State != "" {
		command = append(command, "--state", c.State)
	}
	s.more(c.pageFlags, page.Next, command...)
}

type eventArgument struct {
	Key string `arg:"" help:"A key from the list: inbox:id."`
	jsonFlag
}

// act does something to the event, and says what.
func (c eventArgument) act(env *Env, done string, do func(context.Context, *session) error) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		if err := do(ctx, s); err != nil {
			return err
		}
		s.result(map[string]string{"queued": c.Key}, func() {
			s.line("%s Follow it with: %s", done, text.Command([]string{"explain", c.Key}))
		})
		s.warnIfStopped(ctx)
		return nil
	})
}

type eventSignalCommand struct {
	eventArgument
	Name  string `arg:"" help:"The signal's name."`
	Value string `arg:"" optional:"" default:"null" help:"Its value, as JSON."`
}

func (c *eventSignalCommand) Run(env *Env) error {
	return c.act(env, "The event has the signal. If it had one of that name, the first counts.", func(ctx context.Context, s *session) error {
		return s.api.Signal(ctx, c.Key, c.Name, []byte(c.Value))
	})
}

type eventCancelCommand struct {
	eventArgument
	yesFlag
}

func (c *eventCancelCommand) Run(env *Env) error {
	return c.act(env, "The event is asked to stop.", func(ctx context.Context, s *session) error {
		if !s.confirm(ctx, c.yesFlag, fmt.Sprintf("Cancel %s? This cannot be undone.", c.Key)) {
			return errors.New("nothing was cancelled: answer y, or give --yes")
		}
		return s.api.Cancel(ctx, c.Key)
	})
}

type eventTryCommand struct{ eventArgument }

func (c *eventTryCommand) Run(env *Env) error {
	return c.act(env, "Its next try is queued.", func(ctx context.Context, s *session) error { return s.api.TryNow(ctx, c.Key) })
}
