package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

type slot struct {
	exists bool
	// lost says that the server has given up WAL that the slot needs.
	lost      bool
	confirmed pglogrepl.LSN
	// end is where the server's WAL ends, and heldBytes how much of it the slot keeps.
	end       pglogrepl.LSN
	heldBytes int64
	// pid and client are those of the connection that uses it, if any.
	pid    int32
	client string
}

func (srv server) slot(ctx context.Context, db querier) (slot, error) {
	sl := slot{exists: true}
	err := db.QueryRow(ctx, `
		SELECT restart_lsn IS NULL OR wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
			coalesce(confirmed_flush_lsn, '0/0')::text, pg_current_wal_insert_lsn()::text,
			coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint, coalesce(active_pid, 0), coalesce(application_name, '')
		FROM pg_replication_slots s LEFT JOIN pg_stat_activity ON pid = active_pid
		WHERE slot_name = $1 AND database = current_database()`, srv.Name).
		Scan(&sl.lost, &sl.confirmed, &sl.end, &sl.heldBytes, &sl.pid, &sl.client)
	if errors.Is(err, pgx.ErrNoRows) {
		return slot{}, nil
	}
	return sl, err
}

// gap says why the slot cannot give every change after the progress, or returns "".
func (sl slot) gap(p *progress, now origin) string {
	switch {
	case p.LSN == 0:
		return "the bucket names no slot"
	case p.Origin.System != now.System || p.Origin.Timeline != now.Timeline:
		return "the database has failed over or been restored"
	case p.Origin.Publication != now.Publication:
		return "the publication was dropped"
	case !sl.exists:
		return "the slot was dropped"
	case sl.lost:
		return "the slot was invalidated"
	case sl.confirmed > p.LSN:
		return "the slot is ahead of the bucket"
	case sl.end < p.LSN:
		return "the database is behind the bucket"
	}
	return ""
}

// evict ends the connection that uses the slot, if any.
func (sl slot) evict(ctx context.Context, db *pgxpool.Pool) error {
	if sl.pid == 0 {
		return nil
	}
	const waitMillis = 5000
	_, err := db.Exec(ctx, `SELECT pg_terminate_backend($1, $2)`, sl.pid, waitMillis)
	return err
}

func (srv server) dropSlot(ctx context.Context, db *pgxpool.Pool) error {
	_, err := db.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE slot_name = $1 AND database = current_database()`, srv.Name)
	return err
}

// replicate opens a replication connection.
func (s *session) replicate(ctx context.Context) (*pgconn.PgConn, error) {
	config := s.config.ConnConfig.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["application_name"] = s.progress.Client
	config.RuntimeParams["wal_sender_timeout"] = fmt.Sprint(senderTimeout.Milliseconds())
	// Making a slot waits for the transactions that are running, for as long as they take.
	config.RuntimeParams["statement_timeout"] = "0"
	config.RuntimeParams["lock_timeout"] = "0"
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, config)
	switch {
	case isCode(err, insufficientPrivilege):
		return nil, fmt.Errorf("run ALTER ROLE %s REPLICATION; (on Amazon RDS, GRANT rds_replication TO %[1]s;): %w", s.server.User, err)
	case isCode(err, tooManyConnections):
		return nil, fmt.Errorf("raise max_wal_senders and restart the server: %w", err)
	}
	return conn, err
}

// openSlot starts the stream from the progress. If the slot cannot give that, it begins an epoch on a new slot.
func (s *session) openSlot(ctx context.Context, conn *pgconn.PgConn, publication uint32) error {
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if err != nil {
		return err
	}
	now := origin{system.SystemID, system.Timeline, publication}
	sl, err := s.server.slot(ctx, s.db)
	if err != nil {
		return err
	}
	if sl.pid != 0 && sl.client != s.progress.Client {
		return fmt.Errorf("slot %s is in use by process %d, which does not write to this bucket: stop it, or give this program another name", s.server.Name, sl.pid)
	}
	// An instance that is frozen or cut off still has the slot.
	if err := sl.evict(ctx, s.db); err != nil {
		return err
	}
	if gap := sl.gap(s.progress, now); gap != "" {
		if s.progress.LSN != 0 {
			s.env.Log.Warn("changes may have been missed: copying every table again", "reason", gap)
		}
		if err := s.newEpoch(ctx, conn, now); err != nil {
			return err
		}
	}
	// Protocol 1 sends a transaction only once it has committed, so nothing has to be taken back.
	err = pglogrepl.StartReplication(ctx, conn, s.server.Name, s.progress.LSN, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names '" + s.server.Name + "'"},
	})
	if err != nil {
		return err
	}
	// The server skips ahead to what the slot has confirmed, and until now another could have moved that.
	if sl, err = s.server.slot(ctx, s.db); err == nil && sl.confirmed > s.progress.LSN {
		return errEdited
	}
	return err
}

func (s *session) newEpoch(ctx context.Context, conn *pgconn.PgConn, now origin) error {
	p := s.progress
	// The time keeps an epoch above those of progress that was lost.
	p.Epoch, p.Origin, p.LSN = max(p.Epoch+1, uint64(time.Now().UnixMilli())), now, 0
	for _, m := range s.mirrors {
		m.restart()
	}
	if err := s.save(ctx, p); err != nil {
		return err
	}
	if err := s.server.dropSlot(ctx, s.db); err != nil {
		return err
	}
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn, s.server.Name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if isCode(err, limitExceeded) {
		return fmt.Errorf("drop an unused slot, or raise max_replication_slots and restart the server: %w", err)
	}
	if err != nil {
		return err
	}
	if p.LSN, err = pglogrepl.ParseLSN(made.ConsistentPoint); err != nil {
		return err
	}
	return s.save(ctx, p)
}
