package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// queryLimit is how long a query may take. Each reads the catalog, or one chunk by an index.
const queryLimit = time.Minute

// PostgreSQL's error codes.
const (
	notSupported          = "0A000"
	insufficientPrivilege = "42501"
	syntaxError           = "42601"
	invalidName           = "42602"
	tooManyConnections    = "53300"
	limitExceeded         = "53400"
	objectInUse           = "55006"
	lockNotAvailable      = "55P03"
)

func isCode(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pgErr.Code)
}

// server is what the source needs to know of the server.
type server struct {
	Version  int
	WALLevel string
	Standby  bool
	// User is quoted.
	User, Database      string
	SynchronousStandbys string
	// Name is that of the slot and of the publication.
	Name string
}

// connect returns a pool for queries, which the caller closes.
func (s *Source) connect(ctx context.Context) (*pgxpool.Pool, server, error) {
	config := s.config.Copy()
	config.ConnConfig.RuntimeParams["application_name"] = "ratchet " + s.engine.Config().Name
	// A migration's lock holds the source up for only a moment. Autovacuum gives way after a second.
	config.ConnConfig.RuntimeParams["lock_timeout"] = "2s"
	config.MaxConns = 3
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, server{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	var srv server
	err = pool.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(),
		quote_ident(current_user), current_database(), current_setting('synchronous_standby_names')`).
		Scan(&srv.Version, &srv.WALLevel, &srv.Standby, &srv.User, &srv.Database, &srv.SynchronousStandbys)
	if err != nil {
		pool.Close()
		return nil, server{}, err
	}
	srv.Name = objectName(s.engine.Config().Name, srv.Database)
	return pool, srv, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9_]`)

// objectName includes the database because all of a server's databases share its slots' names.
func objectName(program, database string) string {
	const maxLength = 63
	name := "ratchet_" + program + "_" + database
	plain := notInName.ReplaceAllString(strings.ToLower(name), "_")
	if plain == name && len(name) <= maxLength {
		return name
	}
	suffix := "_" + digest(name)[:8]
	return plain[:min(len(plain), maxLength-len(suffix))] + suffix
}

func (srv server) check() error {
	switch {
	case srv.Version < 150000:
		return fmt.Errorf("the server is PostgreSQL %d, and the source needs 15 or later", srv.Version/10000)
	case srv.Standby:
		return errors.New("the server is a standby: give the source the address of the primary")
	case srv.WALLevel != "logical":
		return errors.New("the server does not log enough: run ALTER SYSTEM SET wal_level = logical; and restart it")
	case strings.Contains(srv.SynchronousStandbys, "*"):
		return errors.New("the * in synchronous_standby_names would make the application's commits wait for the source: list the standbys by name")
	}
	return nil
}

func (srv server) sendsGenerated() bool { return srv.Version >= 180000 }

// isServerError reports whether the server refused a statement and kept the connection.
func isServerError(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized == "ERROR"
}
