package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/view/storage"
)

// saveSQL is one compare-and-set for each row. Rows are locked in order, so that batches cannot deadlock.
const saveSQL = `INSERT INTO %s AS stored (id, version, created_at, updated_at, data, exact, meta)
	SELECT id, version, created_at, updated_at, data::jsonb, exact, meta
	FROM unnest($1::text[], $2::bigint[], $3::timestamptz[], $4::timestamptz[], $5::text[], $6::text[], $7::text[])
		AS batch (id, version, created_at, updated_at, data, exact, meta)
	ORDER BY id COLLATE "C"
	ON CONFLICT (id) DO UPDATE SET version = excluded.version, created_at = excluded.created_at,
		updated_at = excluded.updated_at, data = excluded.data, exact = excluded.exact, meta = excluded.meta
	WHERE stored.version = excluded.version - 1
	RETURNING id`

// Save implements [storage.Store], in one statement. A record that breaks a constraint, or that jsonb
// cannot hold, is refused alone.
func (s *Store) Save(ctx context.Context, records []storage.Record) ([]storage.Result, error) {
	results, err := s.upsert(ctx, records)
	code := sqlState(err)
	if !blamesRow(code) {
		return results, err
	}
	if len(records) == 1 {
		// The server's message may quote the data, so only its code is passed on.
		return []storage.Result{{Err: fmt.Errorf("%w: PostgreSQL error %s", storage.ErrRefused, code)}}, nil
	}
	results = nil
	for half := range slices.Chunk(records, (len(records)+1)/2) {
		part, err := s.Save(ctx, half)
		if err != nil {
			return nil, err
		}
		results = append(results, part...)
	}
	return results, nil
}

// blamesRow is true of data exceptions, constraint violations and exceeded limits.
func blamesRow(code string) bool {
	return strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || strings.HasPrefix(code, "54")
}

func (s *Store) upsert(ctx context.Context, records []storage.Record) ([]storage.Result, error) {
	var (
		n                 = len(records)
		ids, versions     = make([]string, n), make([]int64, n)
		created, updated  = make([]time.Time, n), make([]time.Time, n)
		data, exact, meta = make([]pgtype.Text, n), make([]pgtype.Text, n), make([]pgtype.Text, n)
		results           = make([]storage.Result, n)
		position          = make(map[string]int, n)
	)
	for i, r := range records {
		ids[i], versions[i], created[i], updated[i], meta[i] = encodeID(r.ID), int64(r.Version+1), r.CreatedAt, r.UpdatedAt, text(r.Meta)
		data[i], exact[i] = encodeData(r.Data)
		results[i].Err, position[ids[i]] = storage.ErrConflict, i
	}
	written, err := query(ctx, s, pgx.RowTo[string], fmt.Sprintf(saveSQL, s.table),
		ids, versions, created, updated, data, exact, meta)
	if err != nil {
		return nil, err
	}
	for _, id := range written {
		i := position[id]
		results[i] = storage.Result{Version: records[i].Version + 1}
	}
	return results, nil
}
