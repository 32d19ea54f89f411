package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/core"
)

const (
	// statusLimit is how long a status or a scrape waits for the database.
	statusLimit = 2 * time.Second
	// Past these, the source needs an operator. The alerts use the same.
	tooLate     = 5 * time.Minute
	tooMuchHeld = 5 << 30
)

func (s *Source) activity() core.Activity {
	return core.Activity{Kind: part, Name: s.config.ConnConfig.Database, Report: s.report, Actions: []core.Action{
		{Name: "copy", Help: "Copy every table again, and remove the rows that are gone.", Do: s.copyAgain},
		{
			Name: "confirm", Help: "Allow a mass removal that a copy is holding back.",
			Warning: "The rows that the database no longer has are removed from every sink.", Do: s.confirmRemoval,
		},
		{
			Name: "remove", Help: "Drop the replication slot and the publication, which frees the WAL.",
			Warning: "Changes are no longer kept. An instance that runs now or later makes a new slot and copies every table again.", Do: s.removeSlot,
		},
	}}
}

func (s *Source) readSlot(ctx context.Context) (slot, server, error) {
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	db, srv, err := s.connect(ctx)
	if err != nil {
		return slot{}, srv, err
	}
	defer db.Close()
	sl, err := srv.slot(ctx, db)
	return sl, srv, err
}

// lag returns how long ago the bucket was last known to have every change.
func (p *progress) lag() time.Duration { return max(time.Since(p.AsOf), 0) }

func (s *Source) report(ctx context.Context) (core.Report, error) {
	p, err := s.load(ctx)
	if err != nil {
		return core.Report{}, err
	}
	running, err := s.isAlive(ctx, p.Owner)
	if err != nil {
		return core.Report{}, err
	}
	var r core.Report
	var problems []string
	lag, known := p.lag(), !p.AsOf.IsZero()
	switch {
	case p.Failure != "":
		r.Summary, problems = "failing", append(problems, p.Failure)
	case !running:
		r.Summary = "not running"
	case p.LSN == 0:
		r.Summary = "making its slot, which waits for the database's open transactions"
	default:
		r.Summary = "following on instance " + p.Owner
	}
	if known {
		r.Summary += fmt.Sprintf(", %s behind", lag.Round(time.Second))
	}
	if known && lag > tooLate && p.Failure == "" {
		problems = append(problems, "the bucket is far behind the database: check that an instance runs, and look for a huge transaction")
	}

	switch sl, srv, err := s.readSlot(ctx); {
	case err != nil && p.Failure == "":
		problems = append(problems, "the slot cannot be read from here: "+err.Error())
	case sl.exists:
		r.Summary += fmt.Sprintf(", %d MiB of WAL held", sl.heldBytes>>20)
		r.Facts = append(r.Facts, core.Fact{Name: "slot", Value: fmt.Sprintf("%s, confirmed to %s of %s", srv.Name, sl.confirmed, sl.end)})
		if sl.heldBytes > tooMuchHeld {
			problems = append(problems, "the slot's WAL can fill the database's disk: end long transactions and get the source running, or run postgres remove")
		}
	case err == nil:
		r.Facts = append(r.Facts, core.Fact{Name: "slot", Value: "none"})
	}

	for _, prefix := range slices.Sorted(maps.Keys(p.Tables)) {
		t, name := p.Tables[prefix], "table "+strings.TrimSuffix(prefix, ".")
		r.Facts = append(r.Facts, core.Fact{Name: name, Value: t.state()})
		switch {
		case t.Problem != "":
			problems = append(problems, name+" "+t.Problem)
		case t.busy() && (running || p.Owner == "" && known && lag < s.env.Lease.Length):
			r.Done, r.Total = r.Done+t.done(), r.Total+max(t.Estimate, t.done()+1)
		case t.Phase == held:
			problems = append(problems, fmt.Sprintf("%d rows of %s are gone from the database and still live: if that is right, run postgres confirm", t.Gone, name))
		}
	}
	r.Problem = strings.ReplaceAll(strings.Join(problems, "; "), "\n\t", " ") // pgx gives each attempt to connect a line
	return r, nil
}

func (t *tableProgress) busy() bool { return t.Stale || t.Phase != settled && t.Phase != held }

func (t *tableProgress) done() uint64 {
	if t.Phase == settled || t.Phase == held {
		return 0
	}
	return t.Copied
}

func (t *tableProgress) state() string {
	switch {
	case t.Shape == "":
		return "not mirrored"
	case t.Phase == copying && t.Copied == 0:
		return "copying, once the database's older transactions have ended"
	case t.Phase == copying:
		return fmt.Sprintf("copying, %d rows so far", t.Copied)
	case t.Phase == copied || t.Phase == confirmed:
		return "copied; looking for rows that are gone"
	case t.Stale:
		return "to be copied"
	case t.Phase == held:
		return fmt.Sprintf("copied; the removal of %d rows is held", t.Gone)
	}
	return "copied"
}

func (s *Source) copyAgain(ctx context.Context) (string, error) {
	return "Every table will be copied again.", s.edit(ctx, func(p *progress) bool {
		for _, t := range p.Tables {
			t.Stale = true
		}
		return len(p.Tables) > 0
	})
}

func (s *Source) confirmRemoval(ctx context.Context) (string, error) {
	var rows uint64
	err := s.edit(ctx, func(p *progress) bool {
		rows = 0
		for _, t := range p.Tables {
			if t.Phase == held {
				t.Phase = confirmed
				rows += t.Gone
			}
		}
		return rows > 0
	})
	if rows == 0 {
		return "No removal is held.", err
	}
	return fmt.Sprintf("%d rows will be removed.", rows), err
}

func (s *Source) removeSlot(ctx context.Context) (string, error) {
	db, srv, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	defer db.Close()
	// An instance that runs takes the slot back within moments of its eviction.
	for attempt := 1; ; attempt++ {
		sl, err := srv.slot(ctx, db)
		if err == nil {
			err = sl.evict(ctx, db)
		}
		if err == nil {
			err = srv.dropSlot(ctx, db)
		}
		if err == nil {
			break
		}
		if !isCode(err, objectInUse) || attempt == 10 {
			return "", err
		}
	}
	if err := srv.alter(ctx, db, "DROP PUBLICATION IF EXISTS "+srv.Name); err != nil {
		return "", fmt.Errorf("the slot is gone, but not the publication: %w", err)
	}
	return "Dropped the slot and the publication " + srv.Name + ".", nil
}
