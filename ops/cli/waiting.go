package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type pageFlags struct {
	Match string `placeholder:"TEXT" help:"Only the records whose key holds this text."`
	Limit int    `default:"50" help:"Rows on a page, at most 1000."`
	After string `placeholder:"CURSOR" help:"Go on from an earlier page."`
}

func (f pageFlags) query(cause string) ops.Query {
	return ops.Query{Cause: cause, Match: f.Match, After: f.After, Limit: f.Limit}
}

// more prints the command for the next page, if there is one.
func (p *printer) more(flags pageFlags, next string, command ...string) {
	if flags.Match != "" {
		command = append(command, "--match="+flags.Match)
	}
	if next != "" {
		p.line("More: %s", text.Command(append(command, "--limit="+strconv.Itoa(flags.Limit), "--after="+next)))
	}
}

func (p *printer) notes(notes []ops.Note, none string) {
	if len(notes) == 0 {
		p.line("%s", none)
		return
	}
	rows := table{{"KEY", "TIME", "REASON"}}
	for _, note := range notes {
		rows.row(note.Key, note.Time.UTC().Format(time.RFC3339), note.Reason)
	}
	p.table("", rows)
}

type waitingCommand struct {
	Cause string `help:"List the records of this group."`
	pageFlags
	jsonFlag
}

func (c *waitingCommand) Run(env *Env) error {
	if c.Cause != "" || c.Match != "" {
		return env.run(c.jsonFlag, c.records)
	}
	return env.run(c.jsonFlag, c.groups)
}

func (c *waitingCommand) groups(ctx context.Context, s *session) error {
	page, err := s.api.Waiting(ctx, c.query(""))
	if err != nil {
		return err
	}
	s.result(page, func() {
		if len(page.Items) == 0 {
			s.line("Nothing waits.")
			return
		}
		rows := table{{"RECORDS", "CAUSE"}}
		for _, group := range page.Items {
			rows.row(text.Count(group.Count), group.Cause)
		}
		s.table("", rows)
		s.line("List a group: %s", text.Command([]string{"waiting", "--cause", page.Items[0].Cause}))
		s.more(c.pageFlags, page.Next, "waiting")
	})
	return nil
}

func (c *waitingCommand) records(ctx context.Context, s *session) error {
	page, err := s.api.WaitingRecords(ctx, c.query(c.Cause))
	if err != nil {
		return err
	}
	s.result(page, func() {
		s.notes(page.Items, "Nothing waits for that.")
		s.more(c.pageFlags, page.Next, "waiting", "--cause", c.Cause)
	})
	return nil
}
