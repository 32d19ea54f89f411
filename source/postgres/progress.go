package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	json "github.com/goccy/go-json"
	"github.com/jackc/pglogrepl"

	"github.com/ratchet/ratchet/internal/store"
)

const progressFormat = 1

// errEdited ends a session whose progress was changed by another instance or by an operator.
var errEdited = errors.New("the source's progress was changed from elsewhere")

// progress is how far the mirror has come. It is kept in the bucket that it describes, so that it is lost
// or restored with the rows. Writing it by compare-and-set also decides which instance runs the source.
type progress struct {
	Format int `json:"format"`
	// Client is the application_name of this bucket's replication connections.
	Client string `json:"client"`
	Owner  string `json:"owner,omitempty"`
	// Failure is why the last session ended, until another one streams.
	Failure string `json:"failure,omitempty"`

	Epoch uint64 `json:"epoch"`
	// Origin names the history and the publication that the epoch's LSNs belong to.
	Origin origin `json:"origin"`
	// LSN is where the stream goes on. It is 0 while there is no slot.
	LSN pglogrepl.LSN `json:"lsn"`
	// AsOf is a time by which everything committed has been streamed, on the database's clock.
	AsOf time.Time `json:"as_of"`
	// Tables is by prefix.
	Tables map[string]*tableProgress `json:"tables"`

	seq uint64
}

type origin struct {
	System      string `json:"system"`
	Timeline    int32  `json:"timeline"`
	Publication uint32 `json:"publication"`
}

// phase is how far the latest copy of a table has come.
type phase string

const (
	settled phase = ""
	copying phase = "copying"
	// copied waits for the removal of the rows that the copy did not find.
	copied phase = "copied"
	// held waits for an operator to allow that removal, and confirmed has that.
	held      phase = "held"
	confirmed phase = "confirmed"
)

type tableProgress struct {
	// Shape changes whenever rows may have changed with nothing in the stream, and Key when they have other keys.
	Shape string `json:"shape"`
	Key   string `json:"key"`
	// Problem says why the table is not being mirrored.
	Problem string `json:"problem,omitempty"`
	// Stale says that a new copy must begin.
	Stale bool  `json:"stale,omitempty"`
	Phase phase `json:"phase,omitempty"`

	// Floor is where the latest copy began. It rewrites every row, so what stays below is gone from the table.
	Floor position `json:"floor"`
	// Horizon is a transaction that began after all those below Floor. The copy waits until they can be seen.
	Horizon uint64 `json:"horizon"`
	// Through is the bucket's last sequence at Floor, or 0 if it held nothing of the table.
	Through uint64 `json:"through"`
	// After is the primary key of the last row copied.
	After []string `json:"after,omitempty"`
	// Of about Estimate rows, Copied have been read, and Kept of those were in the bucket before.
	Estimate uint64 `json:"estimate"`
	Copied   uint64 `json:"copied"`
	Kept     uint64 `json:"kept"`
	// Gone is how many rows were last held for an operator, until they are removed.
	Gone uint64 `json:"gone,omitempty"`

	Truncated position `json:"truncated"`
	// Largest is the size of the largest row ever stored.
	Largest int `json:"largest"`
	// Wanted lists, by key, the rows that must be read from the table because the stream left out a part.
	Wanted map[string]wanted `json:"wanted,omitempty"`
}

type wanted struct {
	PrimaryKey []string `json:"key"`
	// XID is the transaction that the reading must see.
	XID uint64 `json:"xid"`
}

func (s *Source) progressKey() string { return "_ratchet/postgres/" + s.engine.Config().Name }

// load returns empty progress if none is stored.
func (s *Source) load(ctx context.Context) (*progress, error) {
	entries, err := s.bucket.GetFresh(ctx, s.progressKey())
	if err != nil {
		return nil, err
	}
	p := &progress{Format: progressFormat, seq: entries[0].Seq}
	if p.seq == 0 || entries[0].Deleted {
		return p, nil
	}
	if err := json.Unmarshal(entries[0].Data, p); err != nil || p.Format != progressFormat {
		return nil, fmt.Errorf("key %s is not in format %d: run a newer build, or delete the key to copy all tables again", s.progressKey(), progressFormat)
	}
	return p, nil
}

func (s *Source) save(ctx context.Context, p *progress) error {
	key := s.progressKey()
	seqs, err := s.bucket.Put(ctx, store.Write{Key: key, Data: store.Encode(p), If: key, Seq: p.seq})
	if err != nil {
		return err
	}
	if seqs[0] == 0 {
		return errEdited
	}
	p.seq = seqs[0]
	return nil
}

// edit changes the stored progress if change reports true. A running session then starts again from it.
func (s *Source) edit(ctx context.Context, change func(*progress) bool) error {
	for {
		p, err := s.load(ctx)
		if err != nil || !change(p) {
			return err
		}
		if err := s.save(ctx, p); !errors.Is(err, errEdited) {
			return err
		}
	}
}
