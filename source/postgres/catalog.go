package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// shape is what the catalog says of a declared table. The zero value is a table that does not exist.
type shape struct {
	// tree is the table, and then its partitions.
	tree []relation
	// columns are the mirrored ones, and key names the key's, in order.
	columns []column
	key     []string
	// problem says why the table cannot be mirrored, and how to cure that.
	problem string
}

type relation struct {
	OID uint32
	// Name is qualified and quoted.
	Name        string
	Kind        string
	IsPartition bool
	Logged      bool
	// File changes when the rows are rewritten or truncated.
	File uint32
	Rows int64
	// Primary and Identity are the columns of the primary key, and of the index that is the replica identity.
	Primary, Identity []string
	FullIdentity      bool
	Deferrable        bool
	Readable, Hidden  bool
}

const relationsQuery = `
WITH RECURSIVE tree(oid, depth) AS (
	SELECT to_regclass($1)::oid, 0
	UNION ALL
	SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid WHERE relispartition
), indexes AS (
	SELECT indrelid, indisprimary, indisreplident, indimmediate, ARRAY(
		SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(attnum, n) JOIN pg_attribute USING (attnum)
		WHERE attrelid = indrelid AND n <= indnkeyatts ORDER BY n) AS columns
	FROM pg_index JOIN tree ON indrelid = tree.oid
)
SELECT c.oid, format('%I.%I', nspname, relname), relkind::text, relispartition, relpersistence = 'p', relfilenode,
	CASE WHEN relkind = 'r' THEN greatest(reltuples, 0)::bigint ELSE 0 END,
	(SELECT columns FROM indexes WHERE indrelid = c.oid AND indisprimary),
	(SELECT columns FROM indexes WHERE indrelid = c.oid AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),
	relreplident = 'f',
	EXISTS (SELECT FROM indexes WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
	has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid)
FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
ORDER BY depth, c.oid`

type column struct {
	Name   string
	Number int16
	Type   uint32
	// SQLType is the type as a cast names it.
	SQLType string
	// Generated is "s" for a stored column and "v" for a virtual one.
	Generated string
	// Labels are those of an enum. Renaming one changes rows with nothing in the stream.
	Labels []string
}

const columnsQuery = `
SELECT attname, attnum, atttypid, format_type(atttypid, atttypmod), attgenerated::text, ARRAY(
	WITH RECURSIVE used(oid) AS (
		SELECT atttypid UNION SELECT greatest(typbasetype, typelem) FROM pg_type JOIN used USING (oid)
	) SELECT enumlabel::text FROM pg_enum WHERE enumtypid IN (SELECT oid FROM used) ORDER BY oid)
FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

func collect[T any](ctx context.Context, db querier, sql string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, sql, args...) // its error comes again below
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// describe reads a table's shape. It takes no lock on the table.
func (srv server) describe(ctx context.Context, db querier, t table) (shape, error) {
	tree, err := collect[relation](ctx, db, relationsQuery, t.name)
	if isCode(err, insufficientPrivilege, invalidName, syntaxError, notSupported) {
		return shape{problem: fmt.Sprintf("cannot be found (%v): check its name, and that %s has USAGE on its schema", err, srv.User)}, nil
	}
	if err != nil {
		return shape{}, err
	}
	if len(tree) == 0 {
		return shape{problem: "does not exist: create it, or name it as in SQL, with its schema and with quotes around capitals"}, nil
	}
	all, err := collect[column](ctx, db, columnsQuery, tree[0].OID)
	if err != nil {
		return shape{}, err
	}
	sh := shape{tree: tree, key: tree[0].Primary}
	if sh.key == nil {
		sh.key = tree[0].Identity
	}
	for _, c := range all {
		if t.mirrors(c.Name) || slices.Contains(sh.key, c.Name) {
			sh.columns = append(sh.columns, c)
		}
	}
	if sh.problem = srv.tableProblem(sh); sh.problem == "" {
		sh.problem = srv.columnProblem(sh, t, all)
	}
	return sh, nil
}

// tableProblem finds what would lose changes, or make the application's own writes fail once the table is published.
func (srv server) tableProblem(sh shape) string {
	switch root := sh.tree[0]; {
	case root.Kind != "r" && root.Kind != "p":
		return "is not a table, and only tables are replicated: mirror the tables under it"
	case root.IsPartition:
		return "is a partition: mirror the table that it belongs to"
	case sh.key == nil:
		return fmt.Sprintf("has no primary key: run ALTER TABLE %s ADD PRIMARY KEY (...);", root.Name)
	case !root.Readable:
		return fmt.Sprintf("cannot be read: run GRANT SELECT ON %s TO %s;", root.Name, srv.User)
	case root.Hidden:
		return fmt.Sprintf("has row-level security, which would hide rows from a copy: run ALTER ROLE %s BYPASSRLS;", srv.User)
	}
	for _, r := range sh.tree {
		switch {
		case !r.Logged:
			return fmt.Sprintf("is not written to the WAL: run ALTER TABLE %s SET LOGGED;", r.Name)
		case r.Deferrable:
			return "has a deferrable primary key, which cannot identify a changed row: make it NOT DEFERRABLE"
		case !r.FullIdentity && !slices.Equal(r.Identity, sh.key):
			return fmt.Sprintf("does not log the key of a changed row: run ALTER TABLE %s REPLICA IDENTITY FULL; (or DEFAULT, if it has a primary key)", r.Name)
		}
	}
	return ""
}

func (srv server) columnProblem(sh shape, t table, all []column) string {
	for _, name := range slices.Concat(t.only, t.without) {
		if !slices.ContainsFunc(all, func(c column) bool { return c.Name == name }) {
			return fmt.Sprintf("has no column %q: correct the table's declaration", name)
		}
	}
	for _, name := range sh.key {
		if slices.Contains(t.without, name) {
			return fmt.Sprintf("has %q in its key, which cannot be left out: correct the table's declaration", name)
		}
	}
	for _, c := range all {
		if c.Generated == "" || c.Generated == "s" && srv.sendsGenerated() {
			continue
		}
		if t.mirrors(c.Name) || slices.Contains(sh.key, c.Name) {
			return fmt.Sprintf("has the generated column %q, which this server does not replicate: declare the table with postgres.Without(%[1]q)", c.Name)
		}
		if full := slices.IndexFunc(sh.tree, func(r relation) bool { return r.FullIdentity }); full >= 0 && srv.sendsGenerated() {
			return fmt.Sprintf("has a virtual column in its replica identity, so its updates would fail: run ALTER TABLE %s REPLICA IDENTITY DEFAULT;", sh.tree[full].Name)
		}
	}
	return fieldProblem(sh, t)
}

// fieldProblem finds a mistyped field or a renamed column, which would send every record with an empty value.
func fieldProblem(sh shape, t table) string {
	var columns []string
	for _, c := range sh.columns {
		columns = append(columns, c.Name)
	}
	entityName, fields := t.unfilled(columns)
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf(`has no column for %s of entity %s: name one of %s, or tag the field ratchet:"lenient" if its column may be absent`,
		strings.Join(fields, ", "), entityName, strings.Join(columns, ", "))
}

// from returns the table as a query or a publication names it: with its partitions, but no tables that inherit.
func (sh shape) from() string {
	if sh.tree[0].Kind == "p" {
		return sh.tree[0].Name
	}
	return "ONLY " + sh.tree[0].Name
}

func (sh shape) keyColumns() []column {
	columns := make([]column, len(sh.key))
	for _, c := range sh.columns {
		if i := slices.Index(sh.key, c.Name); i >= 0 {
			columns[i] = c
		}
	}
	return columns
}

// keyDigest changes when the same row would get another key, or when the name has gone to another table.
func (sh shape) keyDigest() string { return digest(sh.tree[0].OID, sh.keyColumns()) }

// rowsDigest changes with whatever can alter rows with nothing in the stream.
func (sh shape) rowsDigest(publishedSince string) string {
	var files []uint32
	for _, r := range sh.tree {
		files = append(files, r.OID, r.File)
	}
	return digest(files, sh.columns, sh.key, publishedSince)
}

func digest(values ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%v", values))
	return fmt.Sprintf("%x", sum[:8])
}
