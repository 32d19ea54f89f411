package cli

import (
	"cmp"
	"context"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type statusCommand struct{ jsonFlag }

func (c *statusCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		status, err := s.api.Status(ctx)
		if err != nil {
			return err
		}
		s.result(status, func() {
			s.verdict(status.Verdict)
			s.backlog(status)
			s.instances(status)
			s.neighbours(status)
			s.tally("Waiting", status.Waiting, "waiting")
			s.tally("Dead", status.Dead, "dead", "list")
			s.sync(status)
			for _, resync := range status.Resyncs {
				s.line("Resync: %s of about %s (%s)", text.Count(resync.Done), text.Plural(resync.Total, "record"), resync.Cause)
			}
			for _, activity := range status.Activities {
				if !activity.Idle() {
					s.activity(activity)
				}
			}
		})
		return nil
	})
}

func (p *printer) verdict(verdict ops.Verdict) {
	p.line("%s", verdict.Headline())
	for _, finding := range verdict.Findings {
		if finding.Command == nil {
			p.line("  - %s", finding.Text)
		} else {
			p.line("  - %s (see %s)", finding.Text, text.Command(finding.Command))
		}
	}
	p.line("")
}

func (p *printer) backlog(status ops.Status) {
	events, _ := status.Backlog()
	p.line("Backlog: %s", text.Count(events))
	var rows table
	for _, source := range status.Sources {
		rows.row(source.Name, source.Kind, source.Describe(status.Time))
	}
	p.table("  ", rows)
}

func (p *printer) instances(status ops.Status) {
	if len(status.Instances) == 0 {
		p.line("Instances: none is running; changes are kept until one starts")
		return
	}
	p.line("Instances: %d", len(status.Instances))
	var rows table
	for _, instance := range status.Instances {
		state := ""
		if instance.Problem != "" {
			state = "not ready: " + instance.Problem
		}
		rows.row(instance.Host, instance.ID, "up "+text.Age(status.Time.Sub(instance.Started)), cmp.Or(state, "ready"))
	}
	p.table("  ", rows)
}

func (p *printer) neighbours(status ops.Status) {
	var down table
	for _, neighbour := range status.Neighbours {
		if outage := neighbour.Outage(status.Time); outage != "" {
			down.row(neighbour.Name, outage, neighbour.Error)
		}
	}
	if len(status.Instances) == 0 {
		p.line("Neighbours down: unknown")
		return
	}
	p.line("Neighbours down: %d", len(down))
	p.table("  ", down)
}

func (p *printer) tally(title string, tally ops.Tally, command ...string) {
	p.line("%s: %s", title, text.Count(tally.Total))
	var rows table
	for _, cause := range tally.Causes {
		rows.row(text.Count(cause.Count), cause.Cause)
	}
	if rest := tally.Others(); rest > 0 {
		rows.row(text.Count(rest), "others; see "+text.Command(command))
	}
	p.table("  ", rows)
}
