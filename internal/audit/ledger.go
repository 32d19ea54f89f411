package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	ledgerKey     = "audit"
	ledgerVersion = 1
	// keptResyncs is how many ended resyncs stay listed, for whoever follows one.
	keptResyncs = 4
)

// Ledger is all that the audit stores, but for the keys of what has vanished. Every instance reads it once a second.
type Ledger struct {
	Version int `json:"version"`
	// Owner is the instance that runs the passes.
	Owner string `json:"owner,omitempty"`
	// Passes are asked for or under way, and Ended are the last resyncs.
	Passes []Pass `json:"passes,omitempty"`
	Ended  []Pass `json:"ended,omitempty"`
	// Last is the last whole pass, Count how many there have been, and Next when the next is due.
	Last  *Pass     `json:"last,omitempty"`
	Count uint64    `json:"count"`
	Next  time.Time `json:"next"`
	// Mended counts the records that all passes have put right.
	Mended uint64 `json:"mended,omitempty"`
	// Vanished is what waits for an operator.
	Vanished Vanished `json:"vanished,omitzero"`

	// These are the builds, and the epochs of our streams, that a pass has been asked for.
	Fleet      string    `json:"fleet,omitempty"`
	StateEpoch time.Time `json:"state_epoch"`
	JobsEpoch  time.Time `json:"jobs_epoch"`

	// The rest is entity.Notice. Raised is when Floor last was.
	Lost          time.Time            `json:"lost,omitzero"`
	Floor         Floor                `json:"floor,omitzero"`
	Raised        time.Time            `json:"raised,omitzero"`
	Forgotten     time.Time            `json:"forgotten,omitzero"`
	ForgottenKeys map[uint32]time.Time `json:"forgotten_keys,omitempty"`

	seq uint64
}

// Floor is above all that a collected state knew. Every instance must have it before such a state goes.
type Floor struct {
	Revision    time.Time `json:"revision,omitzero"`
	Incarnation uint64    `json:"incarnation,omitempty"`
}

// Mode is what a pass does.
type Mode string

// The modes.
const (
	// Mend sends what differs, and tidies up.
	Mend Mode = "mend"
	// Resync sends everything.
	Resync Mode = "resync"
	// Refresh builds the records that used some lookups' keys.
	Refresh Mode = "refresh"
)

// Cause says why a pass was asked for.
type Cause string

// The causes.
const (
	Routine    Cause = "routine"
	Operator   Cause = "operator"
	Takeover   Cause = "takeover"
	FirstPass  Cause = "first pass"
	NewType    Cause = "new type"
	NewBuild   Cause = "new build"
	StateLost  Cause = "lost state"
	JobsLost   Cause = "lost jobs"
	KeyChanged Cause = "changed lookup"
	// Unfinished follows a pass that had to leave something.
	Unfinished Cause = "unfinished pass"
)

// Pass is one walk through the records, and how far it has come.
type Pass struct {
	ID    string `json:"id"`
	Mode  Mode   `json:"mode"`
	Cause Cause  `json:"cause"`
	// Types and Rate limit a resync, and Keys has the hashes of a refresh's keys.
	Types []string `json:"types,omitempty"`
	Rate  int      `json:"rate,omitempty"`
	Keys  []uint32 `json:"keys,omitempty"`
	// Requeue stores every job anew. Paced waits for a sink's cap, where other passes leave the record to one that does.
	Requeue bool `json:"requeue,omitempty"`
	Paced   bool `json:"paced,omitempty"`
	// It starts no sooner than NotBefore, and than the consumer is done with revision AfterRevision.
	NotBefore     time.Time `json:"not_before,omitzero"`
	AfterRevision uint64    `json:"after_revision,omitempty"`

	Asked     time.Time     `json:"asked"`
	Began     time.Time     `json:"began,omitzero"`
	Ended     time.Time     `json:"ended,omitzero"`
	Cancelled bool          `json:"cancelled,omitempty"`
	Worked    time.Duration `json:"worked,omitempty"`
	// Destinations are the sinks and targets of the instance that began it.
	Destinations []string `json:"destinations,omitempty"`

	// It goes through the states up to sequence Through, and then the source. Cursor is how far it is in either.
	Through  uint64 `json:"through,omitempty"`
	InSource bool   `json:"in_source,omitempty"`
	Cursor   uint64 `json:"cursor,omitempty"`
	// Done counts records, and Total is an estimate that is 0 until it has begun.
	Done  uint64 `json:"done"`
	Total uint64 `json:"total"`
	Tally
}

// Tally is what a pass has found.
type Tally struct {
	// Live counts the states of live records, and Present the source's keys that are not deleted.
	Live    uint64 `json:"live,omitempty"`
	Present uint64 `json:"present,omitempty"`
	// Mended counts what it has put right, by kind.
	Mended map[string]uint64 `json:"mended,omitempty"`
	// Unbuilt counts the records that could not be built, Deferred those left for a paced pass,
	// and Collected the entries that were no longer needed.
	Unbuilt   uint64 `json:"unbuilt,omitempty"`
	Deferred  uint64 `json:"deferred,omitempty"`
	Collected uint64 `json:"collected,omitempty"`
	// Removals counts what it would remove, by group, and Pages the pages that those are stored in.
	Removals map[Group]uint64 `json:"removals,omitempty"`
	Pages    int              `json:"pages,omitempty"`
	// Links counts the children on edges, and Floor is what the next pass needs in order to collect.
	Links uint64 `json:"links,omitempty"`
	Floor Floor  `json:"floor,omitzero"`
}

func newPass(mode Mode, cause Cause) Pass {
	return Pass{ID: rand.Text()[:8], Mode: mode, Cause: cause, Asked: time.Now()}
}

func (l *Ledger) pass(id string) *Pass {
	if i := slices.IndexFunc(l.Passes, func(p Pass) bool { return p.ID == id }); i >= 0 {
		return &l.Passes[i]
	}
	return nil
}

func (l *Ledger) drop(id string) {
	l.Passes = slices.DeleteFunc(l.Passes, func(p Pass) bool { return p.ID == id })
}

// mend asks for a pass that mends. There is one at most: it starts over, since what it has seen may be in doubt.
func (l *Ledger) mend(cause Cause) *Pass {
	next := newPass(Mend, cause)
	if i := slices.IndexFunc(l.Passes, func(p Pass) bool { return p.Mode == Mend }); i >= 0 {
		next.Requeue, next.AfterRevision = l.Passes[i].Requeue, l.Passes[i].AfterRevision
		l.drop(l.Passes[i].ID)
	}
	l.Passes = append(l.Passes, next)
	return &l.Passes[len(l.Passes)-1]
}

// resync asks for every record to be sent again, in place of any such pass for the same cause.
func (l *Ledger) resync(cause Cause) *Pass {
	l.Passes = slices.DeleteFunc(l.Passes, func(p Pass) bool { return p.Mode == Resync && p.Cause == cause })
	l.Passes = append(l.Passes, newPass(Resync, cause))
	return &l.Passes[len(l.Passes)-1]
}

func (l *Ledger) end(p Pass) {
	l.drop(p.ID)
	if p.Mode == Resync {
		l.Ended = append(l.Ended[max(0, len(l.Ended)+1-keptResyncs):], p)
	}
}

var errNewerLedger = errors.New("the audit's record was written by a newer version")

// Ledger reads the ledger. It needs only Attach.
func (a *Auditor) Ledger(ctx context.Context) (Ledger, error) {
	entries, err := a.env.State.GetFresh(ctx, ledgerKey)
	if err != nil {
		return Ledger{}, err
	}
	var ledger Ledger
	if json.Unmarshal(entries[0].Data, &ledger) != nil {
		ledger = Ledger{} // a pass finds all that it said again
	}
	if ledger.Version > ledgerVersion {
		return Ledger{}, errNewerLedger
	}
	ledger.Version, ledger.seq = ledgerVersion, entries[0].Seq
	return ledger, nil
}

// errUnchanged from a change makes update store nothing.
var errUnchanged = errors.New("unchanged")

// update stores what change makes of the ledger, and returns that. change may be called more than once.
func (a *Auditor) update(ctx context.Context, change func(*Ledger) error) (Ledger, error) {
	for attempt := 1; ; attempt++ {
		ledger, err := a.Ledger(ctx)
		if err == nil {
			err = change(&ledger)
		}
		if errors.Is(err, errUnchanged) {
			return ledger, nil
		} else if err != nil {
			return ledger, err
		}
		seqs, err := a.env.State.Put(ctx, store.Write{Key: ledgerKey, Data: store.Encode(ledger), If: ledgerKey, Seq: ledger.seq})
		if err != nil || seqs[0] != 0 {
			return ledger, err
		}
		if !retry.Sleep(ctx, time.Duration(min(attempt, 50))*time.Millisecond) {
			return ledger, ctx.Err()
		}
	}
}
