// Package postgres keeps a view's models in a PostgreSQL table that ordinary SQL can query:
//
//	SELECT id, data #>> '{personalData,data,name}' FROM view_users
//	WHERE data #>> '{status,data,name}' = 'active';
//
// The data column is NULL while a model is deleted or not yet created. Add indexes as you like, but leave
// writing to the view.
//
// PostgreSQL cannot hold NUL in text or jsonb. In data it appears as U+FFFD, and the exact column has the
// true text. An ID that holds NUL, or starts with U+FFFD, is stored as U+FFFD and then the ID in hex.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratchet/ratchet/view/internal/rows"
	"github.com/ratchet/ratchet/view/storage"
)

const (
	createSQL = `CREATE TABLE IF NOT EXISTS %s (
		id text COLLATE "C" PRIMARY KEY,
		version bigint NOT NULL,
		created_at timestamptz NOT NULL,
		updated_at timestamptz NOT NULL,
		data jsonb,
		exact text,
		meta text NOT NULL)`
	// Results come as text, in which a time would depend on the session's DateStyle.
	selectSQL = `SELECT id, version, floor(extract(epoch FROM created_at) * 1000)::bigint,
		floor(extract(epoch FROM updated_at) * 1000)::bigint, coalesce(exact, data::text), meta FROM `

	// unprepared sends a statement and its arguments together, and leaves nothing on the connection, so it works
	// behind a pooler and with any pool's settings. Also, a plan cached while the table was small would scan all of it.
	unprepared = pgx.QueryExecModeExec

	// maxNameBytes is where PostgreSQL cuts a name short, which would let two views share a table.
	maxNameBytes = 63
)

// Store is a view's table.
type Store struct {
	pool    *pgxpool.Pool
	name    pgx.Identifier
	table   string // quoted
	present atomic.Bool
}

var _ storage.Store = (*Store)(nil)

// New returns the store in the given table, "name" or "schema.name". It does no I/O: the table is created
// on first use if it is missing. The pool must lead to the primary, directly or through a pooler in any mode
// but that of single statements.
func New(pool *pgxpool.Pool, table string) *Store {
	name := pgx.Identifier(strings.Split(table, "."))
	return &Store{pool: pool, name: name, table: name.Sanitize()}
}

// Load implements [storage.Store].
func (s *Store) Load(ctx context.Context, ids []string) ([]storage.Record, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = encodeID(id)
	}
	found, err := query(ctx, s, scanRecord, selectSQL+s.table+` WHERE id = ANY($1)`, keys)
	if err != nil {
		return nil, err
	}
	return rows.InOrder(ids, found), nil
}

// List implements [storage.Store]. Models come in the byte order of their stored IDs.
func (s *Store) List(ctx context.Context, cursor string, limit int) ([]storage.Record, string, error) {
	records, err := query(ctx, s, scanRecord,
		selectSQL+s.table+` WHERE id > $1 AND data IS NOT NULL ORDER BY id LIMIT $2`, encodeID(cursor), limit)
	return records, rows.Next(records, limit), err
}

func scanRecord(row pgx.CollectableRow) (r storage.Record, err error) {
	var created, updated int64
	err = row.Scan(&r.ID, &r.Version, &created, &updated, (*[]byte)(&r.Data), (*[]byte)(&r.Meta))
	r.ID, r.CreatedAt, r.UpdatedAt = decodeID(r.ID), time.UnixMilli(created).UTC(), time.UnixMilli(updated).UTC()
	return r, err
}

// query runs one statement on the table, which it first creates if need be.
func query[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	if err := s.setUp(ctx); err != nil {
		return nil, fmt.Errorf("create PostgreSQL table %s: %w", s.table, err)
	}
	rows, _ := s.pool.Query(ctx, sql, append([]any{unprepared}, args...)...)
	values, err := pgx.CollectRows(rows, scan) // also reports Query's error
	if err != nil {
		if sqlState(err) == "42P01" { // undefined_table
			s.present.Store(false)
		}
		return nil, fmt.Errorf("PostgreSQL table %s: %w", s.table, err)
	}
	return values, nil
}

func (s *Store) setUp(ctx context.Context) error {
	if s.present.Load() {
		return nil
	}
	for _, part := range s.name {
		if part == "" || len(part) > maxNameBytes {
			return fmt.Errorf("a name must have 1 to %d bytes", maxNameBytes)
		}
	}
	// Looking first lets a role without the CREATE privilege use a table that is there.
	var present bool
	err := s.pool.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, unprepared, s.table).Scan(&present)
	if err == nil && !present {
		err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			// IF NOT EXISTS alone fails when two instances start at once.
			if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext($1))`, unprepared, s.table); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, fmt.Sprintf(createSQL, s.table))
			return err
		})
	}
	s.present.Store(err == nil)
	return err
}

// sqlState returns the server's error code, or "" if the error is not the server's.
func sqlState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
