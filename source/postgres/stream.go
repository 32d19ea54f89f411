package postgres

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/ratchet/ratchet/internal/retry"
)

// senderTimeout is how long either end may be silent. A busy server answers within half of it.
const senderTimeout = time.Minute

// event is a message of the stream, or without one a keepalive: everything before lsn has been sent.
type event struct {
	message pglogrepl.Message
	lsn     pglogrepl.LSN
	size    int64
}

// stream reads ahead of the session by a bounded amount, and keeps the connection alive however slow that is.
type stream struct {
	conn   *pgconn.PgConn
	events chan event
	// room is for the bytes in events. Whoever takes an event releases its size.
	room *semaphore.Weighted
	// confirmed is the LSN before which the server may forget everything. It is never 0.
	confirmed atomic.Uint64
}

func newStream(conn *pgconn.PgConn, from pglogrepl.LSN) *stream {
	st := &stream{conn: conn, events: make(chan event, batchRows), room: semaphore.NewWeighted(batchBytes)}
	st.confirmed.Store(uint64(from))
	return st
}

func (st *stream) receive(ctx context.Context) error {
	// Watching a context would cost more for each message than its decoding does.
	defer context.AfterFunc(ctx, func() { _ = st.conn.Conn().Close() })()
	var extended time.Time
	for {
		if time.Since(extended) > time.Second {
			extended = time.Now()
			_ = st.conn.Conn().SetReadDeadline(extended.Add(senderTimeout)) // fails only once closed, as the read then does
		}
		received, err := st.conn.Frontend().Receive()
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *pgproto3.CopyData:
			err = st.deliver(ctx, m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server ended the stream")
		}
		if err != nil {
			return err
		}
	}
}

func (st *stream) deliver(ctx context.Context, data []byte) error {
	e, err := parseEvent(data)
	if err != nil {
		return err
	}
	if err := st.room.Acquire(ctx, e.size); err != nil {
		return err
	}
	select {
	case st.events <- e:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func parseEvent(data []byte) (event, error) {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		return event{lsn: keepalive.ServerWALEnd}, err
	}
	wal, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return event{}, err
	}
	message, err := pglogrepl.Parse(wal.WALData)
	if m, ok := message.(*pglogrepl.LogicalDecodingMessage); ok {
		m.Content = bytes.Clone(m.Content) // it points into the connection's buffer
	}
	return event{message: message, size: min(int64(len(data)), batchBytes)}, err
}

// confirm reports the confirmed LSN at every interval. It only writes to the connection, so it can run beside receive.
func (st *stream) confirm(ctx context.Context, interval time.Duration) error {
	for retry.Sleep(ctx, interval) {
		update := pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(st.confirmed.Load()), ReplyRequested: true}
		if err := pglogrepl.SendStandbyStatusUpdate(ctx, st.conn, update); err != nil {
			return err
		}
	}
	return ctx.Err()
}
