package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// survey is the state of the publication and of each declared table.
type survey struct {
	publication uint32
	// shapes and digests are in the order of the declarations. A table with a problem has no digest.
	shapes  []shape
	digests []string
	// The WAL ended at lsn at the time at, and nextXID was the next transaction.
	lsn     pglogrepl.LSN
	at      time.Time
	nextXID uint64
}

type publication struct {
	OID uint32
	// Version changes whenever its options do.
	Version   string
	Complete  bool
	AllTables bool
}

type publishedTable struct {
	OID     uint32
	Name    string
	Version string
	// Filtered says that it has a row filter or a column list.
	Filtered bool
}

// survey reads the catalog, and has the publication hold just the declared tables that are fit for it.
func (s *Source) survey(ctx context.Context, db *pgxpool.Pool, srv server) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	found := &survey{digests: make([]string, len(s.tables))}
	for _, t := range s.tables {
		sh, err := srv.describe(ctx, db, t)
		if err != nil {
			return nil, err
		}
		if twin := slices.IndexFunc(found.shapes, sh.sameTable); twin >= 0 {
			sh.problem = "is also declared as " + s.tables[twin].name + ": declare it once"
		}
		found.shapes = append(found.shapes, sh)
	}
	pub, err := srv.openPublication(ctx, db, found.shapes)
	if err != nil {
		return nil, err
	}
	found.publication = pub.OID
	published, err := srv.publish(ctx, db, pub, found.shapes)
	if err != nil {
		return nil, err
	}
	for i, sh := range found.shapes {
		if sh.problem == "" {
			found.digests[i] = sh.rowsDigest(pub.Version + " " + published[sh.tree[0].OID].Version)
		}
	}
	return found, db.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text, now(), pg_snapshot_xmax(pg_current_snapshot())`).
		Scan(&found.lsn, &found.at, &found.nextXID)
}

func (sh shape) sameTable(other shape) bool {
	return len(sh.tree) > 0 && len(other.tree) > 0 && sh.tree[0].OID == other.tree[0].OID
}

// openPublication makes or mends the publication.
func (srv server) openPublication(ctx context.Context, db *pgxpool.Pool, shapes []shape) (publication, error) {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
	complete := "pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot"
	if srv.sendsGenerated() {
		options += ", publish_generated_columns = stored"
		complete += " AND pubgencols = 's'"
	}
	var pub publication
	read := func() error {
		return db.QueryRow(ctx, `SELECT oid, xmin::text, `+complete+`, puballtables FROM pg_publication WHERE pubname = $1`, srv.Name).
			Scan(&pub.OID, &pub.Version, &pub.Complete, &pub.AllTables)
	}
	var statement string
	switch err := read(); {
	case errors.Is(err, pgx.ErrNoRows):
		statement = fmt.Sprintf("CREATE PUBLICATION %s%s WITH (%s)", srv.Name, forTables(shapes), options)
	case err != nil || pub.Complete:
		return pub, err
	default:
		statement = fmt.Sprintf("ALTER PUBLICATION %s SET (%s)", srv.Name, options)
	}
	if err := srv.alter(ctx, db, statement); err != nil {
		return pub, err
	}
	err := read()
	return pub, err
}

func forTables(shapes []shape) string {
	var names []string
	for _, sh := range shapes {
		if sh.problem == "" {
			names = append(names, sh.from())
		}
	}
	if names == nil {
		return ""
	}
	return " FOR TABLE " + strings.Join(names, ", ")
}

// publish adds and drops tables, and returns those that are then published. A table that cannot be added
// gets that as its problem. One that is unfit is dropped, since being published could make its updates fail.
func (srv server) publish(ctx context.Context, db *pgxpool.Pool, pub publication, shapes []shape) (map[uint32]publishedTable, error) {
	published, err := publishedTables(ctx, db, pub)
	if err != nil || pub.AllTables {
		return published, err
	}
	drop := func(t publishedTable) error {
		return srv.alter(ctx, db, fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s", srv.Name, t.Name))
	}
	for i := range shapes {
		sh := &shapes[i]
		if len(sh.tree) == 0 || slices.ContainsFunc(shapes[:i], sh.sameTable) {
			continue
		}
		t, isPublished := published[sh.tree[0].OID]
		delete(published, t.OID)
		var err error
		switch {
		case isPublished && (sh.problem != "" || t.Filtered):
			if err = drop(t); sh.problem == "" {
				sh.problem = "was published with a row filter or a column list"
			}
		case !isPublished && sh.problem == "":
			if err = srv.alter(ctx, db, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", srv.Name, sh.from())); err != nil {
				sh.problem = "is not published"
			}
		}
		if err != nil {
			sh.problem += "; " + err.Error()
		}
	}
	for _, undeclared := range published {
		_ = drop(undeclared) // if it stays, its changes are ignored
	}
	return publishedTables(ctx, db, pub)
}

func publishedTables(ctx context.Context, db querier, pub publication) (map[uint32]publishedTable, error) {
	tables, err := collect[publishedTable](ctx, db, `SELECT prrelid, prrelid::regclass::text, oid::text, prqual IS NOT NULL OR prattrs IS NOT NULL
		FROM pg_publication_rel WHERE prpubid = $1`, pub.OID)
	byOID := map[uint32]publishedTable{}
	for _, t := range tables {
		byOID[t.OID] = t
	}
	return byOID, err
}

// alter runs a statement, or says who should.
func (srv server) alter(ctx context.Context, db *pgxpool.Pool, statement string) error {
	_, err := db.Exec(ctx, statement)
	if isCode(err, insufficientPrivilege) {
		return fmt.Errorf("%s may not change the publication, so have the owner of the database and its tables run: %s;", srv.User, statement)
	}
	return err
}
