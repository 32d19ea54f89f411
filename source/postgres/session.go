package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// session is one unbroken run of the source. After any failure a new one starts from the stored progress.
// Its fields belong to the goroutine of loop. Queries and removals run beside it, and hand their results in.
type session struct {
	*Source
	progress *progress
	writer   *writer
	mirrors  []*mirror
	db       *pgxpool.Pool
	server   server
	types    codecs
	stream   *stream
	tasks    *errgroup.Group
	// streamed says that the session has worked for a while.
	streamed bool

	relations map[uint32]*streamedTable
	tx        transaction
	batch     []*change
	batchSize int
	receipts  []store.Write
	// reached and asOf become the progress's LSN and AsOf once the batch is written.
	reached pglogrepl.LSN
	asOf    time.Time
	// goal is a survey whose LSN the stream has yet to reach.
	goal *survey

	reading  *reading
	readings int
	removal  *removal
}

func (s *Source) newSession(p *progress, w *writer) *session {
	ses := &session{Source: s, progress: p, writer: w, relations: map[uint32]*streamedTable{}}
	stored := p.Tables
	p.Tables = map[string]*tableProgress{}
	for _, t := range s.tables {
		m := &mirror{table: t, tableProgress: stored[t.prefix]}
		if m.tableProgress == nil {
			m.tableProgress = &tableProgress{}
		}
		for key, w := range m.Wanted {
			m.wantedBytes += w.size(key)
		}
		p.Tables[t.prefix] = m.tableProgress
		ses.mirrors = append(ses.mirrors, m)
	}
	return ses
}

// run returns only with an error.
func (s *session) run(ctx context.Context) (err error) {
	if s.db, s.server, err = s.connect(ctx); err != nil {
		return err
	}
	defer s.db.Close()
	if err := s.server.check(); err != nil {
		return err
	}
	conn, err := s.replicate(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	found, err := s.survey(ctx, s.db, s.server)
	if err != nil {
		return err
	}
	s.adopt(found)
	if err := s.openSlot(ctx, conn, found.publication); err != nil {
		return err
	}
	s.reached, s.asOf = s.progress.LSN, s.progress.AsOf
	s.tx = transaction{position: position{Epoch: s.progress.Epoch, LSN: uint64(s.reached)}, xid: found.nextXID}
	s.stream = newStream(conn, s.reached)
	if err := s.checkpoint(ctx); err != nil {
		return err
	}

	surveys := make(chan *survey, 1)
	s.tasks, ctx = errgroup.WithContext(ctx)
	s.tasks.Go(func() error { return s.stream.receive(ctx) })
	s.tasks.Go(func() error { return s.stream.confirm(ctx, s.tick()/2) })
	s.tasks.Go(func() error { return s.keepSurveying(ctx, found.publication, surveys) })
	s.tasks.Go(func() error { return s.loop(ctx, surveys) })
	return s.tasks.Wait()
}

func (s *session) keepSurveying(ctx context.Context, publication uint32, surveys chan *survey) error {
	for retry.Sleep(ctx, s.tick()) {
		_, _ = s.openBucket(ctx) // to grow it; what is wrong with it shows in the writes
		found, err := s.survey(ctx, s.db, s.server)
		if err != nil {
			return err
		}
		if found.publication != publication {
			return errors.New("the publication was dropped")
		}
		select {
		case <-surveys: // the loop is busy, and needs only the newest
		default:
		}
		surveys <- found
	}
	return ctx.Err()
}

func (s *session) loop(ctx context.Context, surveys <-chan *survey) error {
	ticker := time.NewTicker(s.tick())
	defer ticker.Stop()
	for {
		s.startReading(ctx)
		s.startRemoval(ctx)
		var err error
		select {
		case e := <-s.stream.events:
			err = s.drain(ctx, e)
		case found := <-surveys:
			s.adopt(found)
		case <-s.removal.ended():
			err = s.finishRemoval(ctx)
		case <-ticker.C:
			// A stream that fails at once, again and again, must not look healthy in between.
			s.progress.Failure = ""
			if err = s.checkpoint(ctx); err == nil {
				s.streamed = true
				s.env.Health.Report(part, s.tableProblems())
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// drain takes an event and those that wait behind it, and writes their changes.
func (s *session) drain(ctx context.Context, e event) error {
	for taken := 1; ; taken++ {
		s.stream.room.Release(e.size)
		if err := s.take(ctx, e); err != nil {
			return err
		}
		if len(s.stream.events) == 0 || taken >= batchRows || s.batchSize >= batchBytes {
			return s.flush(ctx)
		}
		e = <-s.stream.events
	}
}

func (s *session) adopt(found *survey) {
	for i, m := range s.mirrors {
		changed := m.Shape != found.digests[i]
		m.adopt(found.shapes[i], found.digests[i])
		if changed {
			for _, r := range s.relations {
				r.known = false
			}
		}
	}
	if s.goal == nil {
		s.goal = found
	}
}

// flush writes the batch, and then the receipts.
func (s *session) flush(ctx context.Context) error {
	keys := byKey(s.batch)
	if err := s.writer.apply(ctx, keys); err != nil {
		return err
	}
	for _, k := range keys {
		switch {
		case k.result.wanted != nil:
			// All of them must fit in the progress, which is one message.
			k.table.want(k.result.wanted, min(s.writer.limit/2, 256<<10)/len(s.mirrors))
		case k.result.changed:
			k.table.unwant(k.key)
		}
	}
	s.batch, s.batchSize = nil, 0
	return s.storeReceipts(ctx)
}

// checkpoint stores the progress, and only then lets the server forget what came before it.
func (s *session) checkpoint(ctx context.Context) error {
	if !s.writer.term.Holds() {
		return queue.ErrLapsed
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	if s.goal != nil && s.goal.lsn <= s.reached {
		s.advance(s.reached, s.goal.at)
		s.goal = nil
	}
	s.progress.LSN, s.progress.AsOf = s.reached, s.asOf
	if err := s.save(ctx, s.progress); err != nil {
		return err
	}
	s.stream.confirmed.Store(uint64(s.reached))
	return nil
}

func (s *session) advance(lsn pglogrepl.LSN, at time.Time) {
	s.reached = max(s.reached, lsn)
	if at.After(s.asOf) {
		s.asOf = at
	}
}

func (s *session) tableProblems() error {
	var problems []error
	for _, m := range s.mirrors {
		if m.Problem != "" {
			problems = append(problems, fmt.Errorf("table %s %s", m.name, m.Problem))
		}
	}
	return errors.Join(problems...)
}
