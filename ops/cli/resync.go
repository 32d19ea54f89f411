package cli

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

type typeFlag struct {
	Types []string `name:"type" placeholder:"T" help:"Only these types."`
}

type resyncCommand struct {
	Keys []string `arg:"" optional:"" name:"key" help:"Source keys or type:id. The default is every record."`
	typeFlag
	Rate   int  `placeholder:"N" help:"At most this many records a second."`
	DryRun bool `xor:"mode" help:"Count the records, and send nothing."`
	Cancel bool `xor:"mode" help:"End the unfinished resync."`
	jsonFlag
}

func (c *resyncCommand) Run(env *Env) error {
	return env.run(c.jsonFlag, func(ctx context.Context, s *session) error {
		options := ops.ResyncOptions{Types: c.Types, Keys: c.Keys, Rate: c.Rate}
		switch {
		case c.DryRun:
			return s.countResync(ctx, options)
		case c.Cancel:
			return s.cancelResync(ctx)
		}
		return s.resync(ctx, options)
	})
}

func (s *session) resync(ctx context.Context, options ops.ResyncOptions) error {
	resync, err := s.api.Resync(ctx, options)
	if err != nil {
		return err
	}
	if stopped := s.warnIfStopped(ctx); resync.ID == "" {
		s.result(resync, func() { s.line("Queued %s.", text.Plural(resync.Total, "record")) })
		return nil
	} else if stopped {
		s.result(resync, func() { s.line("Queued the resync. Run this again to follow it.") })
		return nil
	}
	switch resync, err = s.api.AwaitResync(ctx, resync.ID, s.progress); {
	case err != nil:
		s.remark("The resync goes on in the service. Run this again to follow it, or with --cancel to end it.")
		return err
	case resync.Cancelled:
		return errors.New("the resync was cancelled after " + text.Plural(resync.Done, "record"))
	}
	s.result(resync, func() {
		s.line("Resynced %s. Any that wait or are dead show in status.", text.Plural(resync.Done, "record"))
	})
	return nil
}

func (s *session) countResync(ctx context.Context, options ops.ResyncOptions) error {
	counts, err := s.api.CountResync(ctx, options, s.progress)
	if err != nil {
		return err
	}
	s.result(map[string]map[string]uint64{"would_resync": counts}, func() {
		rows := table{{"TYPE", "RECORDS"}}
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			rows.row(name, text.Count(counts[name]))
		}
		s.table("", rows)
		s.line("A dry run: nothing was sent.")
	})
	return nil
}

func (s *session) cancelResync(ctx context.Context) error {
	cancelled, err := s.api.CancelResync(ctx)
	if err != nil {
		return err
	}
	s.result(map[string]bool{"cancelled": cancelled}, func() {
		if cancelled {
			s.line("Cancelled the resync.")
		} else {
			s.line("There is no resync to cancel.")
		}
	})
	return nil
}
