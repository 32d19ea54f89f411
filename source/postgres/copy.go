package postgres

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	watermarkPrefix = "ratchet.watermark"
	// firstChunk is small because the size of the rows is not known yet.
	firstChunk = 100
	maxWanted  = 200
)

// reading is some queries, and then a watermark in the WAL. Their rows are applied when the stream reaches it.
type reading struct {
	id      string
	queries []*query
	// begin has the tables whose copies begin at the watermark, each with its count of distrusts.
	begin map[*mirror]int
	// read is closed once the queries have their results.
	read chan struct{}
}

// startReading starts what the tables need, unless a reading is under way. So the stream always goes first.
func (s *session) startReading(ctx context.Context) {
	if s.reading != nil {
		return
	}
	r := &reading{begin: map[*mirror]int{}, read: make(chan struct{})}
	var wanting, chunked *mirror
	// Tables take turns, so that one that is large or locked holds up no other.
	for i := range s.mirrors {
		m := s.mirrors[(s.readings+i)%len(s.mirrors)]
		if !m.fit() {
			continue
		}
		if m.Stale && (m.Phase == settled || m.Phase == held) && !s.removal.covers(m) {
			r.begin[m] = m.distrusts
		}
		if time.Now().Before(m.nextRead) {
			continue
		}
		if wanting == nil && len(m.Wanted) > 0 {
			wanting = m
			r.queries = append(r.queries, m.wantedQuery())
		}
		if chunked == nil && m.Phase == copying {
			chunked = m
			r.queries = append(r.queries, m.chunkQuery())
		}
	}
	if len(r.begin) == 0 && len(r.queries) == 0 {
		return
	}
	r.id = rand.Text()
	s.reading = r
	s.readings++
	s.tasks.Go(func() error {
		for _, q := range r.queries {
			if err := s.read(ctx, q); err != nil {
				return err
			}
		}
		close(r.read)
		ctx, cancel := context.WithTimeout(ctx, queryLimit)
		defer cancel()
		_, err := s.db.Exec(ctx, `SELECT pg_logical_emit_message(true, $1, $2::text)`, watermarkPrefix, r.id)
		return err
	})
}

func (m *mirror) newQuery() *query {
	return &query{mirror: m, table: m.table, from: m.shape.from(), keyDigest: m.Key, floor: m.Floor, truncations: m.truncations}
}

func (m *mirror) wantedQuery() *query {
	q := m.newQuery()
	q.wanted = map[string]wanted{}
	for key, w := range m.Wanted {
		if q.wanted[key] = w; len(q.wanted) == maxWanted {
			break
		}
	}
	return q
}

func (m *mirror) chunkQuery() *query {
	q := m.newQuery()
	q.after, q.horizon, q.limit = m.After, m.Horizon, firstChunk
	if m.rowBytes > 0 {
		q.limit = perBatch(m.rowBytes + m.rowBytes/4)
	}
	return q
}

// finishReading runs when the stream has passed the reading's watermark.
func (s *session) finishReading(ctx context.Context) error {
	r := s.reading
	s.reading = nil
	<-r.read
	if err := s.flush(ctx); err != nil {
		return err
	}
	for _, q := range r.queries {
		s.tx.Change++
		if err := s.applyQuery(ctx, q); err != nil {
			return err
		}
	}
	s.tx.Change++
	for m, distrusts := range r.begin {
		through, err := s.lastSeq(ctx, m)
		if err != nil {
			return err
		}
		m.Stale = m.distrusts != distrusts
		m.Phase, m.Floor, m.Horizon, m.Through = copying, s.tx.position, s.tx.xid, through
		m.After, m.Copied, m.Kept = nil, 0, 0
		s.env.Log.Info("copying a table", "table", m.name)
	}
	return s.checkpoint(ctx)
}

func (s *session) applyQuery(ctx context.Context, q *query) error {
	m := q.mirror
	m.readProblem = q.problem
	if q.seen == nil || q.keyDigest != m.Key || q.truncations != m.truncations {
		m.pace(false)
		return nil
	}
	changes := slices.Concat(q.changes, q.missing())
	current := 0
	for _, c := range changes {
		c.position, c.likelyNew = s.tx.position, q.wanted == nil && m.Through == 0
		if w, ok := m.Wanted[c.key]; ok && !q.seen.sees(w.XID) {
			c.behind = true
		} else {
			current++
		}
	}
	keys := byKey(changes)
	if err := s.writer.apply(ctx, keys); err != nil {
		return err
	}
	for _, k := range keys {
		if !k.changes[0].behind {
			m.unwant(k.key)
		}
	}
	m.pace(q.wanted == nil || current > 0)
	if q.wanted == nil && m.Phase == copying && q.floor == m.Floor {
		m.countChunk(q, keys)
	}
	return nil
}

// missing returns a removal for each wanted row that the table no longer has.
func (q *query) missing() (removals []*change) {
	if !q.complete || q.wanted == nil {
		return nil
	}
	found := map[string]bool{}
	for _, c := range q.changes {
		found[c.key] = true
	}
	for key, w := range q.wanted {
		if !found[key] && q.seen.sees(w.XID) {
			removals = append(removals, &change{row: row{kind: deleted}, table: q.mirror, key: key, seen: q.seen})
		}
	}
	return removals
}

func (m *mirror) countChunk(q *query, keys []*keyChanges) {
	for _, k := range keys {
		if k.stored == whole || k.stored == tooLarge {
			m.Kept++
		}
	}
	if rows := len(q.changes); rows > 0 {
		m.After, m.rowBytes = q.last, q.bytes/rows
		m.Copied += uint64(rows)
	}
	if q.complete && len(q.changes) < q.limit {
		m.Phase, m.After = copied, nil
	}
}

// pace backs off while a table's queries bring nothing.
func (m *mirror) pace(progressed bool) {
	if progressed {
		m.idleReads = 0
		return
	}
	m.idleReads++
	m.nextRead = time.Now().Add(retry.Quick.Delay(m.idleReads))
}

// lastSeq returns the bucket's last sequence, or 0 if it holds nothing of the table.
func (s *session) lastSeq(ctx context.Context, m *mirror) (uint64, error) {
	entries, err := s.bucket.Fetch(ctx, store.Query{Next: m.prefix + ">", Seq: 1})
	if err != nil || entries[0].Seq == 0 {
		return 0, err
	}
	info, err := s.bucket.Open(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}
