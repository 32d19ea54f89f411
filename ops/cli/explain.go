package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type explainCommand struct {
	Key string `arg:"" help:"A source key, type:id, or an ID to look for in every type."`
	jsonFlag
}

func (c *explainCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		found, err := s.api.Find(ctx, c.Key)
		for i := 0; err == nil && i < len(found); i++ {
			s.result(found[i], func() {
				if i > 0 {
					s.line("")
				}
				s.table("", explanation(found[i]))
			})
		}
		return err
	})
}

func explanation(e ops.Explanation) (rows table) {
	rows.row("Key", e.Key)
	if e.Object != nil {
		rows.row("Object", e.Object.String())
	}
	rows.row("State", string(e.State)+". "+e.Summary)
	if e.Object != nil {
		rows.row("Source", revision(e.Source, "a delete", "no such key"))
		rows.row("Sent", revision(e.Sent, "as a removal", "nothing"))
	}
	for _, sink := range e.Sinks {
		rows.row("", sink.Sink+" "+sink.Describe())
	}
	for _, message := range e.Messages {
		rows.row("", fmt.Sprintf("to %s: %s, %d bytes", message.Sink, message.Subject, message.Size))
	}
	for _, fact := range e.Facts {
		rows.row(fact.Name, fact.Value)
	}
	if e.WaitsFor != "" {
		rows.row("Waits for", e.WaitsFor)
	}
	if note := e.Note; note != nil {
		if e.State == ops.Dead || !strings.HasSuffix(note.Reason, note.Cause) {
			rows.row("Reason", note.Reason)
		}
		rows.row("Since", text.Time(note.Time))
	}
	rows.row("Next", e.Next)
	if e.Command != nil {
		rows.row("", text.Command(e.Command))
	}
	return rows
}

func revision(r *ops.Revision, deleted, absent string) string {
	if r == nil {
		return absent
	}
	words := fmt.Sprint("revision ", r.Revision)
	if r.Deleted {
		words += ", " + deleted + ","
	}
	if words += " at " + text.Time(r.Time); r.Unconfirmed {
		words += ", not confirmed"
	}
	return words
}
