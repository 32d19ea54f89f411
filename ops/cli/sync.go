package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// sync prints what a status says of synced entities.
func (p *printer) sync(status ops.Status) {
	if status.Audit == nil {
		return
	}
	p.line("Sinks:")
	var rows table
	for _, sink := range status.Destinations("sink") {
		rows.row(sink.Name, sink.Debt(status.Time))
	}
	p.table("  ", rows)
	p.audit(status)
	switch back := status.HandBack; {
	case back == nil:
	case back.Safe:
		p.line("Handing back: safe")
	default:
		p.line("Handing back: not safe, since %s", back.Stranded)
	}
}

func (p *printer) audit(status ops.Status) {
	audit, words := status.Audit, "no pass has ended yet"
	if !audit.Ended.IsZero() {
		var mended []string
		for _, kind := range slices.Sorted(maps.Keys(audit.Mended)) {
			mended = append(mended, text.Count(audit.Mended[kind])+" "+kind)
		}
		if mended == nil {
			mended = []string{"nothing"}
		}
		words = "the last pass ended " + text.Age(status.Time.Sub(audit.Ended)) + " ago, checked " + text.Plural(audit.Checked, "record") + " and mended " + strings.Join(mended, ", ")
	}
	if audit.Unbuilt > 0 {
		words += "; " + text.Count(audit.Unbuilt) + " could not be built"
	}
	if audit.Done > 0 {
		words += "; this one (" + audit.Cause + ") has done " + text.Count(audit.Done) + " of about " + text.Count(audit.Total)
	}
	p.line("Audit: %s", words)
	if audit.Vanished > 0 {
		p.line("Vanished: %s", text.Count(audit.Vanished))
	}
}

type vanishedCommands struct {
	List    vanishedListCommand    `cmd:"" default:"withargs" help:"List the records that stay live until their removal is confirmed."`
	Confirm vanishedConfirmCommand `cmd:"" help:"Remove them from the sinks, with their children."`
}

type vanishedListCommand struct {
	Limit uint `default:"50" help:"How many to list; 0 is all."`
	jsonFlag
}

func (c *vanishedListCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) (err error) {
		list := struct {
			Total uint64        `json:"total"`
			Items []ops.Removal `json:"items"`
		}{Items: []ops.Removal{}}
		if list.Total, err = s.api.Vanished(ctx, func(removal ops.Removal) bool {
			list.Items = append(list.Items, removal)
			return uint(len(list.Items)) != c.Limit
		}); err != nil {
			return err
		}
		s.result(list, func() {
			if list.Total == 0 {
				s.line("Nothing has vanished.")
				return
			}
			rows := table{{"KEY", "REASON"}}
			for _, removal := range list.Items {
				rows.row(removal.Key, removal.Reason)
			}
			s.table("", rows)
			s.line("%s vanished, children included. Restore them, or run: %s", text.Plural(list.Total, "record"), text.Command([]string{"vanished", "confirm"}))
		})
		return nil
	})
}

type vanishedConfirmCommand struct {
	yesFlag
	jsonFlag
}

func (c *vanishedConfirmCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		count, err := s.api.Vanished(ctx, nil)
		if err != nil {
			return err
		}
		if count > 0 {
			if !s.confirm(ctx, c.yesFlag, "Remove "+text.Plural(count, "record")+" from the sinks?") {
				return errors.New("nothing was removed: answer y, or give --yes")
			}
			if err := s.api.ConfirmVanished(ctx, count); err != nil {
				return err
			}
			s.warnIfStopped(ctx)
		}
		s.result(map[string]uint64{"queued": count}, func() { s.line("Queued the removal of %s.", text.Plural(count, "record")) })
		return nil
	})
}
