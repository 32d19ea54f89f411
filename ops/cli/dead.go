package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type deadCommands struct {
	List    deadListCommand    `cmd:"" default:"withargs" help:"List dead letters: key, time and reason."`
	Show    deadShowCommand    `cmd:"" help:"Show one dead letter, with its bytes."`
	Replay  deadReplayCommand  `cmd:"" help:"Have the service try dead letters again, and say how that went. A synced record is built from what the source has now."`
	Discard deadDiscardCommand `cmd:"" help:"Delete dead letters, with their bytes."`
}

type deadListCommand struct {
	Cause string `help:"Only those with this cause, as status shows it."`
	pageFlags
	jsonFlag
}

func (c *deadListCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		page, err := s.api.DeadLetters(ctx, c.query(c.Cause))
		if err != nil {
			return err
		}
		command := []string{"dead", "list"}
		if c.Cause != "" {
			command = append(command, "--cause", c.Cause)
		}
		s.result(page, func() {
			s.notes(page.Items, "No dead letters.")
			s.more(c.pageFlags, page.Next, command...)
		})
		return nil
	})
}

type deadShowCommand struct {
	Key string `arg:"" help:"A key from the list, or type:id."`
	Raw bool   `help:"Write the exact bytes and nothing else, to a file or a pipe."`
	jsonFlag
}

func (c *deadShowCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		if c.Raw && (c.JSON || isTerminal(s.stdout)) {
			return errors.New("--raw writes unescaped bytes: redirect it to a file or a pipe, and leave out --json")
		}
		letter, err := s.api.DeadLetter(ctx, c.Key)
		if err != nil {
			return err
		}
		s.result(letter, func() {
			if c.Raw {
				s.write(string(letter.Value))
				return
			}
			rows := table{
				{"Key", letter.Key}, {"Reason", letter.Reason}, {"Time", text.Time(letter.Time)},
			}
			if !letter.Again.IsZero() {
				rows.row("Failed again", text.Time(letter.Again))
			}
			rows.row("Bytes", text.Count(uint64(len(letter.Value))))
			s.table("", rows)
			if decoded, ok := text.Msgpack(letter.Value); ok {
				s.write("\nDecoded from msgpack:\n" + text.Body(decoded) + "\n")
				return
			}
			s.write("\n" + text.Body(letter.Value) + "\n")
		})
		return nil
	})
}

type selectionFlags struct {
	Keys  []string `arg:"" optional:"" name:"key" help:"Keys from the list, or type:id."`
	Cause string   `help:"All dead letters with this cause, as status shows it."`
	All   bool     `help:"All dead letters."`
}

func (f selectionFlags) selection() (ops.Selection, error) {
	if named := len(f.Keys) > 0; named == (f.All || f.Cause != "") {
		return ops.Selection{}, errors.New("say which dead letters: give either keys, or --cause or --all")
	}
	return ops.Selection{Keys: f.Keys, Cause: f.Cause, All: len(f.Keys) == 0}, nil
}

type deadReplayCommand struct {
	selectionFlags
	detachFlag
	jsonFlag
}

func (c *deadReplayCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		selection, err := c.selection()
		if err != nil {
			return err
		}
		replay, err := s.api.StartReplay(ctx, selection, s.progress)
		if err != nil {
			return partly(err, "queued", replay.Queued())
		}
		outcome := ops.Outcome{Queued: replay.Queued()}
		if !c.Detach {
			if outcome, err = replay.Await(ctx, s.progress); err != nil {
				s.remark("The replay goes on in the service. What fails again stays listed.")
				return err
			}
		}
		s.result(outcome, func() { s.line("%s", outcome) })
		if outcome.Untried() > 0 && (c.JSON || c.Detach) {
			s.warnIfStopped(ctx)
		}
		return nil
	})
}

type deadDiscardCommand struct {
	selectionFlags
	yesFlag
	jsonFlag
}

func (c *deadDiscardCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		selection, err := c.selection()
		if err != nil {
			return err
		}
		n, err := s.api.Discard(ctx, selection, func(n uint64) bool {
			return len(c.Keys) == 1 || s.confirm(ctx, c.yesFlag, "Discard "+text.Plural(n, "dead letter")+"? This cannot be undone.")
		}, s.progress)
		if errors.Is(err, ops.ErrDeclined) {
			return errors.New("nothing was discarded: answer y, or give --yes")
		}
		if err != nil {
			return partly(err, "discarded", n)
		}
		s.result(map[string]uint64{"discarded": n}, func() { s.line("Discarded %s.", text.Plural(n, "dead letter")) })
		return nil
	})
}

func partly(err error, verb string, n uint64) error {
	if n == 0 {
		return err
	}
	return fmt.Errorf("%w (%s so far: %s; run it again for the rest)", err, verb, text.Count(n))
}
