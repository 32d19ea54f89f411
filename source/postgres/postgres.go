// Package postgres mirrors PostgreSQL tables into an engine's bucket, so that their rows are its records.
//
// It copies each table and follows its changes by logical replication, on one instance at a time. It makes its
// own publication, slot and bucket. It needs PostgreSQL 15 or later, with wal_level = logical.
package postgres

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/health"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// part names the source in readiness, and is its command.
const part = "postgres"

// Source mirrors tables of one database. An engine can have one.
type Source struct {
	public *ratchet.Engine
	engine *core.Engine
	env    queue.Env
	bucket *store.Stream
	config *pgxpool.Config
	tables []table
}

// New declares a source, which the engine runs. The address is a URL or a list of settings, as for pgx, and must
// reach the primary server directly. New does no I/O, and the engine's Run returns any mistake.
func New(engine *ratchet.Engine, address string) *Source {
	e := core.Of(engine)
	s := &Source{public: engine, engine: e, env: e.Env(), bucket: store.Bucket(e.Env().JS, e.Wire(), e.Config().Bucket)}
	if core.Extension(e, func(*core.Engine) *Source { return s }) != s {
		e.Reject("an engine can have only one PostgreSQL source: give each database an engine and a bucket of its own")
	}
	if e.Config().Bucket == "" {
		e.Reject("a PostgreSQL source needs Config.Bucket to write to: give it any name, and the source makes the bucket")
	}
	config, err := pgxpool.ParseConfig(strings.TrimSpace(address))
	if err != nil {
		// The error could quote the password.
		e.Reject("the PostgreSQL address cannot be read: write it as postgres://user:password@host:5432/database, with special characters percent-encoded")
		return s
	}
	maps.Copy(config.ConnConfig.RuntimeParams, settings)
	s.config = config
	s.env.Health.Report(part, health.ErrStarting)
	e.Go(s.run)
	s.addGauges()
	e.AddActivity(s.activity())
	return s
}

// settings make a value's text the same in a query and in the stream, whatever the server's defaults are.
var settings = map[string]string{
	"client_encoding": "UTF8", "timezone": "UTC", "datestyle": "ISO", "intervalstyle": "iso_8601",
	"extra_float_digits": "3", "bytea_output": "hex", "lc_monetary": "C",
	// A policy would hide rows from a copy. This makes it an error.
	"row_security": "off",
	// A watermark must not wait for a standby.
	"synchronous_commit": "local",
}

// table is a declared table.
type table struct {
	name, prefix  string
	only, without []string
	engine        *core.Engine
}

// Option chooses a table's columns.
type Option func(*table)

// Only mirrors these columns and the primary key, and no others, not even ones that are added later.
func Only(columns ...string) Option {
	return func(t *table) { t.only = append(append([]string{}, t.only...), columns...) }
}

// Without keeps columns from ever reaching NATS. While the table lacks one of them it is not mirrored,
// because that column may only have been renamed.
func Without(columns ...string) Option {
	return func(t *table) { t.without = append(t.without, columns...) }
}

// Table mirrors a table, named as in SQL, and returns the Prefix for its entity. A row's ID is [ID] of its
// primary key, and its value is a JSON object of its columns, for [ratchet.Decode]. The table is not mirrored
// while a field of its entity has no column, unless that field is tagged ratchet:"lenient".
func (s *Source) Table(name string, options ...Option) (prefix string) {
	s.engine.Declaring()
	t := table{name: strings.TrimSpace(name), engine: s.engine}
	for word := range strings.SplitSeq(strings.ReplaceAll(t.name, `"`, ""), ".") {
		t.prefix += store.Token(word) + "."
	}
	for _, option := range options {
		option(&t)
	}
	if t.name == "" {
		s.engine.Reject("a PostgreSQL table needs a name")
	}
	for _, other := range s.tables {
		if strings.HasPrefix(t.prefix, other.prefix) || strings.HasPrefix(other.prefix, t.prefix) {
			s.engine.Reject("the keys of tables %s and %s would overlap: declare each table once, and with its schema", other.name, t.name)
		}
	}
	s.tables = append(s.tables, t)
	return t.prefix
}

// mirrors reports whether a column that is not part of the key goes to the bucket.
func (t table) mirrors(column string) bool {
	return !slices.Contains(t.without, column) && (t.only == nil || slices.Contains(t.only, column))
}

// unfilled returns the table's entity, and those of its fields that these columns leave empty.
func (t table) unfilled(columns []string) (entityName string, fields []string) {
	syncer := entity.Declared(t.engine)
	if syncer == nil {
		return "", nil
	}
	for _, kind := range syncer.Kinds() {
		if kind.Prefix == t.prefix && kind.Unfilled != nil {
			return kind.Name, kind.Unfilled(columns)
		}
	}
	return "", nil
}
