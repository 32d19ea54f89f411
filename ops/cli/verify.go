package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type verifyCommand struct {
	Repair bool `help:"Have the service send what has drifted again. It asks before it removes anything."`
	typeFlag
	yesFlag
	jsonFlag
}

func (c *verifyCommand) Run(env *Env) error { return env.run(c.jsonFlag, c.verify) }

func (c *verifyCommand) verify(ctx context.Context, s *session) (err error) {
	// The drifts may not fit in memory, so the JSON is written as they come.
	const opening = `{"drift":[`
	lead := opening
	options := ops.VerifyOptions{
		Types: c.Types, Repair: c.Repair, Progress: s.progress,
		Confirm: func(n uint64) bool {
			return s.confirm(ctx, c.yesFlag, "Remove what should not be there, from "+text.Plural(n, "record")+"?")
		},
		Found: func(drift ops.Drift) error {
			if s.json {
				s.write(lead + s.encode(drift))
				lead = ","
			} else {
				s.drift(drift)
			}
			return s.err
		},
	}
	if s.env.Stores != nil {
		if options.Stores, err = s.env.Stores(); err != nil {
			return err
		}
	}
	report, err := s.api.Verify(ctx, options)
	if err != nil {
		return partly(err, "repairs queued", report.Queued)
	}
	if s.endProgress(); s.json {
		s.write(strings.TrimSuffix(lead, ",") + `],"summary":` + s.encode(report) + "}\n")
	} else {
		s.summary(report)
	}
	return c.verdict(ctx, s, report)
}

func (c *verifyCommand) verdict(ctx context.Context, s *session, report ops.Report) error {
	switch {
	case report.Drifts() > report.Manual && !c.Repair:
		return failure{errors.New("there is drift: mend it with " + text.Command([]string{"verify", "--repair"})), exitDrift}
	case report.Declined > 0:
		return failure{fmt.Errorf("nothing was removed from %s: answer y, or give --yes", text.Plural(report.Declined, "record")), exitDrift}
	case report.Queued > 0 && s.warnIfStopped(ctx):
		return failure{errors.New("the drift stays until then"), exitDrift}
	case report.Manual > 0:
		return failure{fmt.Errorf("no repair can remove %s: delete what is marked \"by hand\" in the store itself", text.Plural(report.Manual, "object")), exitDrift}
	case report.Failed > 0:
		return fmt.Errorf("%s could not be built, so run this again once that is cured: %s", text.Plural(report.Failed, "record"), report.Problem)
	}
	return nil
}

func (p *printer) drift(d ops.Drift) {
	kind, detail := string(d.Kind), d.Reason
	switch d.Kind {
	case ops.Stale:
		detail = "differs in " + strings.Join(d.Fields, ", ")
	case ops.Stray:
		kind = "should be gone"
	case ops.Missing, ops.Duplicate:
	}
	if d.Manual {
		detail += "; remove it by hand"
	}
	p.line("%s", strings.TrimSpace(fmt.Sprintf("%-14s  %-8s  %s  %s", kind, d.Sink, d.Object, detail)))
}

func (p *printer) summary(r ops.Report) {
	if checked := text.Plural(r.Checked, "record"); r.Drifts() == 0 {
		p.line("No drift in %s.", checked)
	} else {
		p.line("In %s: %s missing, %s stale, %s should be gone.", checked, text.Count(r.Missing), text.Count(r.Stale), text.Count(r.Stray))
	}
	if r.Duplicate > 0 {
		p.line("Stored a second time: %s.", text.Plural(r.Duplicate, "object"))
	}
	if r.InFlight+r.Malformed+r.Failed > 0 {
		p.line("Not compared: %s in flight, %s with no good revision, %s that failed to build.",
			text.Count(r.InFlight), text.Count(r.Malformed), text.Count(r.Failed))
	}
	if r.Queued > 0 {
		p.line("Queued %s. Run verify again to confirm.", text.Plural(r.Queued, "repair"))
	}
}
