package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// query reads rows from a table: those that are wanted, or else the next chunk of its copy.
type query struct {
	mirror *mirror
	// These are as the mirror had them when the query was made.
	table       table
	from        string
	keyDigest   string
	floor       position
	truncations int

	wanted map[string]wanted
	// A chunk is up to limit rows after a primary key, once no transaction up to horizon is running.
	after   []string
	limit   int
	horizon uint64

	result
}

type result struct {
	// seen is nil if the table could not be read yet.
	seen    *snapshot
	changes []*change
	last    []string
	bytes   int
	// complete says that no row that was asked for is missing for lack of room.
	complete bool
	// problem says why the table cannot be read.
	problem string
}

// read runs a query in a transaction of its own. It returns an error only for what is not the table's fault.
func (s *session) read(ctx context.Context, q *query) error {
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	err := pgx.BeginTxFunc(ctx, s.db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		return s.readIn(ctx, tx, q)
	})
	switch {
	case err == nil:
	case isCode(err, lockNotAvailable):
		q.result = result{problem: "is locked by another transaction, and is read when that ends"}
	case isServerError(err):
		q.result = result{problem: "cannot be read: " + err.Error()}
	default:
		return err
	}
	return nil
}

func (s *session) readIn(ctx context.Context, tx pgx.Tx, q *query) error {
	// The lock comes before the snapshot: to an older one, a table that was rewritten looks empty.
	if _, err := tx.Exec(ctx, "LOCK TABLE "+q.from+" IN ACCESS SHARE MODE"); err != nil {
		return err
	}
	var seen snapshot
	err := tx.QueryRow(ctx, `SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s), ARRAY(SELECT pg_snapshot_xip(s)::text::bigint) FROM pg_current_snapshot() s`).
		Scan(&seen.xmin, &seen.xmax, &seen.running)
	if err != nil || seen.xmin <= q.horizon {
		return err
	}
	sh, err := s.server.describe(ctx, tx, q.table)
	if err != nil || sh.problem != "" || sh.keyDigest() != q.keyDigest {
		return err // the next survey finds that too
	}
	l, err := newLayout(ctx, tx, &s.types, q.table, sh.key, sh.columns)
	if err != nil {
		return err
	}
	sql, params := q.sql(sh)
	rows := tx.Conn().PgConn().ExecParams(ctx, sql, params, nil, nil, nil)
	for q.bytes < batchBytes && rows.NextRow() {
		tuple := rows.Values()
		r := row{kind: whole, columns: l.columns(tuple, nil)}
		q.bytes += len(r.columns)
		q.changes = append(q.changes, &change{row: r.fit(s.writer.limit), table: q.mirror, key: l.bucketKey(tuple), seen: &seen})
		q.last = l.primaryKey(tuple)
	}
	q.seen, q.complete = &seen, q.bytes < batchBytes
	_, err = rows.Close()
	return err
}

func (q *query) sql(sh shape) (sql string, params [][]byte) {
	key := sh.keyColumns()
	placeholders := func(primaryKey []string) string {
		casts := make([]string, len(key))
		for i, text := range primaryKey {
			params = append(params, []byte(text))
			casts[i] = fmt.Sprintf("$%d::%s", len(params), key[i].SQLType)
		}
		return "(" + strings.Join(casts, ", ") + ")"
	}
	sql = "SELECT " + quoted(sh.columns) + " FROM " + sh.from()
	if q.wanted != nil {
		var keys []string
		for _, w := range q.wanted {
			keys = append(keys, placeholders(w.PrimaryKey))
		}
		return fmt.Sprintf("%s WHERE (%s) IN (%s)", sql, quoted(key), strings.Join(keys, ", ")), params
	}
	if q.after != nil {
		sql += fmt.Sprintf(" WHERE (%s) > %s", quoted(key), placeholders(q.after))
	}
	return fmt.Sprintf("%s ORDER BY %s LIMIT %d", sql, quoted(key), q.limit), params
}

func quoted(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = pgx.Identifier{c.Name}.Sanitize()
	}
	return strings.Join(names, ", ")
}
