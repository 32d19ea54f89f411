package entity

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// phase is how far a work has come. It can fall back, after a conflict.
type phase int

const (
	toRead phase = iota
	toPlan
	// paused works wait in memory, for a lookup, a parent's batch or the budget.
	paused
	planned
	// handed works are with the sinks or the commit.
	handed
)

// ending is how a work left the rounds of planning.
type ending int

const (
	claimed ending = iota
	unchanged
	postponed
)

// facts is all that a record's plan is made from, besides its parents and lookups.
type facts struct {
	kind    *Kind
	key, id string
	asked   asked

	// prior is the state before this batch, with the late answers and the doubts that the requests bring.
	prior  reconcile.State
	marker reconcile.Marker
	// lost says that a state was stored, and cannot be read.
	lost bool
	// abandoned says that the stored state is a claim which was never committed.
	abandoned bool
	// busy names the holdings whose send is still unanswered.
	busy []string

	// newest is nil when the source has no such key. older is set once the key's history has been read.
	newest *revision
	older  []*revision
	// family is nil until a build has asked for the record's children.
	family *family
	// told lists the parents under which this batch may have written a child's entry.
	told []string

	// impatient says not to wait for a lookup or a parent any longer.
	impatient bool
	// failure, if set, stands in for the result of the newest revision's Decode and Build.
	failure error
}

// work is one key in a batch.
type work struct {
	facts
	item *queue.Item

	phase       phase
	pausedOn    <-chan struct{}
	pausedSince time.Time
	conflicts   int

	// stored is the state as it was read. seq and written are those of what is stored now.
	stored  reconcile.State
	seq     uint64
	written time.Time
	// fresh says that the state was, or is to be, read where no replica can lag.
	fresh bool
	// confirmed says that newest has come from the source, after the state was read.
	confirmed bool
	// loaded and built are what it holds of the budget.
	loaded, built int

	*plan
	progress
}

// progress is what a batch has done about a work.
type progress struct {
	// mayBeClaimed says that the stored state may name this batch's ticket.
	mayBeClaimed bool
	// inDoubt says that a claim got no answer. It may land at any time, too late to be marked as unfinished.
	inDoubt bool
	// shareTouched says that an earlier plan of this batch may have written the share.
	shareTouched bool
	shareSeq     uint64
	// missing lists the lookups' keys that the claim stored an edge to.
	missing []reconcile.Need
	// unanswered counts the sends that the commit waits for. The batch's mutex guards it.
	unanswered int
	span       trace.Span
	ending     ending
	// concluded says that the sends' answers are in the next state, and uncorrected that the claim lacks them.
	concluded, uncorrected bool
}

func (f *facts) isParent() bool { return f.kind != nil && f.kind.Sharing != nil }

func (f *facts) asNeed() reconcile.Need { return reconcile.Need{Kind: f.kind.Name, ID: f.id} }

func inPhase(works []*work, p phase) []*work {
	return slices.DeleteFunc(slices.Clone(works), func(w *work) bool { return w.phase != p })
}

// revision is one value of a source key.
type revision struct {
	reconcile.Revision
	data    []byte
	deleted bool
}

func fromEntry(entry store.Entry) *revision {
	return &revision{revisionOf(entry), entry.Data, entry.Deleted}
}

func fromDelivery(d queue.Delivery) *revision {
	return &revision{reconcile.Revision{Number: d.Seq, Written: d.Time.UnixNano()}, d.Data, store.IsTombstone(d.Header)}
}
