package postgres

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"
)

// transaction is the one that the stream is in, or was in last.
type transaction struct {
	position
	xid  uint64
	open bool
	// watermark says that it is the one that the reading waits for.
	watermark bool
	// The rest is for its receipts.
	marks      []string
	noted      []notedChange
	tooMany    bool
	unfollowed string
}

// streamedTable is a table as the stream last described it.
type streamedTable struct {
	*pglogrepl.RelationMessage
	// known says that mirror and layout are up to date. Without a mirror the table is not ours, and
	// without a layout its changes cannot be used.
	known  bool
	mirror *mirror
	layout *layout
}

func (s *session) take(ctx context.Context, e event) error {
	switch m := e.message.(type) {
	case nil:
		if !s.tx.open {
			s.advance(e.lsn, time.Time{})
		}
	case *pglogrepl.BeginMessage:
		s.tx = transaction{position: position{Epoch: s.progress.Epoch, LSN: uint64(m.FinalLSN)}, xid: widen(m.Xid, s.tx.xid), open: true}
	case *pglogrepl.CommitMessage:
		s.tx.open = false
		s.advance(m.TransactionEndLSN, m.CommitTime)
		s.issueReceipts()
		if s.tx.watermark {
			return s.finishReading(ctx)
		}
	case *pglogrepl.LogicalDecodingMessage:
		switch id := string(m.Content); {
		case !m.Transactional:
		case m.Prefix == watermarkPrefix && s.reading != nil && id == s.reading.id:
			s.tx.watermark = true
		case m.Prefix == s.markPrefix():
			s.tx.marks = append(s.tx.marks, id)
		}
	case *pglogrepl.RelationMessage:
		s.relations[m.RelationID] = &streamedTable{RelationMessage: m}
	case *pglogrepl.InsertMessage:
		return s.takeChange(ctx, m.RelationID, nil, m.Tuple, true)
	case *pglogrepl.UpdateMessage:
		return s.takeChange(ctx, m.RelationID, m.OldTuple, m.NewTuple, false)
	case *pglogrepl.DeleteMessage:
		return s.takeChange(ctx, m.RelationID, m.OldTuple, nil, false)
	case *pglogrepl.TruncateMessage:
		s.tx.Change++
		for _, oid := range m.RelationIDs {
			if table := s.mirrorOf(oid); table != nil {
				if err := s.truncate(ctx, table); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *session) mirrorOf(oid uint32) *mirror {
	for _, m := range s.mirrors {
		if m.fit() && m.shape.tree[0].OID == oid {
			return m
		}
	}
	return nil
}

func (s *session) streamedTable(ctx context.Context, oid uint32) (*streamedTable, error) {
	t := s.relations[oid]
	if t.known {
		return t, nil
	}
	t.known, t.mirror, t.layout = true, s.mirrorOf(oid), nil
	var columns []column
	var identity []string
	for _, c := range t.Columns {
		columns = append(columns, column{Name: c.Name, Type: c.DataType})
		if c.Flags&1 != 0 {
			identity = append(identity, c.Name)
		}
	}
	if t.mirror == nil || !t.mirror.follows(columns, identity, t.ReplicaIdentity == 'f') {
		return t, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	var err error
	t.layout, err = newLayout(ctx, s.db, &s.types, t.mirror.table, t.mirror.shape.key, columns)
	return t, err
}

// takeChange adds a row's change to the batch. The server sends the old tuple of an update only if its key
// has changed or is large, or if the table's replica identity is full.
func (s *session) takeChange(ctx context.Context, oid uint32, before, after *pglogrepl.TupleData, inserted bool) error {
	// Changes that are not ours count too, so that every build gives a change the same position.
	s.tx.Change++
	t, err := s.streamedTable(ctx, oid)
	if err != nil || t.mirror == nil {
		return err
	}
	if t.layout == nil {
		t.mirror.distrust()
		s.tx.unfollowed = t.mirror.name
		return nil
	}
	old := values(before)
	var oldKey, newKey string
	if before != nil {
		oldKey = t.layout.bucketKey(old)
	}
	if after != nil {
		tuple := values(after)
		c := &change{row: row{kind: whole}, table: t.mirror, likelyNew: inserted}
		for _, f := range t.layout.fields {
			switch {
			case after.Columns[f.index].DataType != pglogrepl.TupleDataTypeToast:
			case before != nil && old[f.index] != nil:
				tuple[f.index] = old[f.index]
			default:
				c.unchanged = append(c.unchanged, f.name)
			}
		}
		newKey = t.layout.bucketKey(tuple)
		c.key, c.primaryKey, c.moved = newKey, t.layout.primaryKey(tuple), before != nil && oldKey != newKey
		c.columns = t.layout.columns(tuple, c.unchanged)
		s.add(c)
	}
	if before != nil && oldKey != newKey {
		s.add(&change{row: row{kind: deleted}, table: t.mirror, key: oldKey})
	}
	return nil
}

func (s *session) add(c *change) {
	c.position, c.xid = s.tx.position, s.tx.xid
	c.row = c.fit(s.writer.limit)
	s.tx.note(c.key)
	s.batch = append(s.batch, c)
	s.batchSize += len(c.columns)
}

// values returns a tuple's text, with nil for what is NULL or left out.
func values(tuple *pglogrepl.TupleData) [][]byte {
	if tuple == nil {
		return nil
	}
	texts := make([][]byte, len(tuple.Columns))
	for i, c := range tuple.Columns {
		texts[i] = c.Data
	}
	return texts
}

// truncate removes the table's rows before the stream goes on. It is the application's own wish, as a DELETE
// is, so it waits for no operator.
func (s *session) truncate(ctx context.Context, m *mirror) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	through, err := s.lastSeq(ctx, m)
	if err != nil {
		return err
	}
	s.tx.tooMany = true
	m.truncations++
	m.Truncated, m.Wanted, m.wantedBytes = s.tx.position, nil, 0
	return s.writer.remove(ctx, leftovers{prefix: m.prefix, through: through, below: s.tx.position, xid: s.tx.xid, largest: m.Largest})
}
