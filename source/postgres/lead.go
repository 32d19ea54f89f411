package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
)

// tick is how often progress is stored and the catalog is read.
func (s *Source) tick() time.Duration { return min(s.env.Lease.Interval(), time.Second) }

// run runs the source whenever no other instance does.
func (s *Source) run(stop, work context.Context) {
	var doubt *position
	for failures := 0; stop.Err() == nil; {
		pause := s.tick()
		ses, err := s.claim(stop, &doubt)
		if ses != nil {
			err = ses.run(stop)
			if ses.writer.inDoubt.Load() {
				doubt = &ses.tx.position
			}
			if ses.streamed {
				failures = 0
			}
		}
		if stop.Err() != nil || errors.Is(err, errEdited) {
			err, pause = nil, retry.Quick.First
		}
		if ses != nil {
			s.release(work, err)
		}
		if err != nil {
			s.env.Health.Report(part, err)
			failures++
			pause = retry.Quick.Delay(failures)
		}
		retry.Sleep(stop, pause)
	}
}

// claim returns a session, or nil while another instance has one.
func (s *Source) claim(ctx context.Context, doubt **position) (*session, error) {
	ctx, cancel := s.env.WhileConnected(ctx, queryLimit)
	defer cancel()
	term := s.env.Lease.Term()
	if !term.Holds() {
		return nil, queue.ErrLapsed
	}
	limit, err := s.openBucket(ctx)
	if err != nil {
		return nil, err
	}
	if *doubt != nil {
		if err := s.mendLateWrites(ctx, **doubt); err != nil {
			return nil, err
		}
		*doubt = nil
	}
	p, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	if p.Owner != s.env.Lease.Instance {
		alive, err := s.isAlive(ctx, p.Owner)
		if err != nil {
			return nil, err
		}
		if alive {
			s.env.Health.Report(part, p.trouble())
			return nil, nil
		}
	}
	p.Owner, p.Client = s.env.Lease.Instance, cmp.Or(p.Client, "ratchet "+rand.Text()[:10])
	if err := s.save(ctx, p); err != nil {
		return nil, err
	}
	return s.newSession(p, &writer{bucket: s.bucket, term: term, limit: limit, patience: s.env.Lease.Length}), nil
}

// trouble returns why the owner is not streaming, or nil.
func (p *progress) trouble() error {
	switch {
	case p.Failure != "":
		return errors.New(p.Failure)
	case p.LSN == 0:
		return health.ErrStarting
	}
	return nil
}

func (s *Source) isAlive(ctx context.Context, instance string) (bool, error) {
	if instance == "" {
		return false, nil
	}
	beats, err := s.env.Lease.Heartbeats(ctx)
	return slices.ContainsFunc(beats, func(b lease.Heartbeat) bool { return b.Instance == instance && b.Alive }), err
}

// release lets another instance try, which may be able to reach what this one cannot.
func (s *Source) release(ctx context.Context, failure error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// If this fails, the instance claims again, or its lease ends.
	_ = s.edit(ctx, func(p *progress) bool {
		if p.Owner != s.env.Lease.Instance {
			return false
		}
		p.Owner = ""
		if failure != nil {
			p.Failure = failure.Error()
		}
		return true
	})
}

// mendLateWrites covers the one late write that positions cannot refuse: to a key that has never been written,
// of a row that has since gone with no change of its own, by a TRUNCATE or with a lost slot.
func (s *Source) mendLateWrites(ctx context.Context, last position) error {
	return s.edit(ctx, func(p *progress) (edited bool) {
		for _, t := range p.Tables {
			if last.before(t.Floor) || last.before(t.Truncated) {
				t.Stale, edited = true, true
			}
		}
		return edited
	})
}
