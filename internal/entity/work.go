package entity

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// The reasons for an ask that entities add to the queue's.
const (
	// Resync sends the newest revision again, unless it is a delete that is known to have been sent.
	Resync queue.Reason = "resync"
	// Repair sends the newest revision again, whatever it is.
	Repair queue.Reason = "repair"
	// Remove is Repair that also removes a record of which the source has no good revision.
	Remove queue.Reason = "remove"

	// whyWake says that the need named in Data has changed, and that its edge is used up.
	whyWake queue.Reason = "wake"
	// whySettle repeats the send that was claimed at the time in Token, if it is still the last.
	whySettle queue.Reason = "settle"
)

type stage int

const (
	// toRead works need their state read, and toPlan works have it.
	toRead stage = iota
	toPlan
	// blocked works wait in memory, for a lookup or for a parent's batch.
	blocked
	planned
	// handed works are with the sinks or the commit.
	handed
)

// work is one key in a batch.
type work struct {
	item *queue.Item
	kind *Kind
	id   string

	stage     stage
	blockedOn <-chan struct{}
	conflicts int

	// prior is the state before this batch; seq and written are those of what is stored now.
	prior   state
	seq     uint64
	written time.Time
	marker  marker
	// fresh says that the state was, or is to be, read where no replica can lag.
	fresh bool
	// claimed says that the stored state may name this batch's ticket.
	claimed bool
	// inDoubt says that a claim got no answer. It may land at any time, too late to be marked as unfinished.
	inDoubt bool

	// newest is nil when the source has no such key. older is set once the key's history has been read.
	newest  *revision
	older   []*revision
	sourced bool
	loaded  int

	plan
	// shareTouched says that an earlier plan of this batch may have written the share.
	shareTouched bool
	shareSeq     uint64

	unanswered    atomic.Int32
	span          trace.Span
	ending        ending
	failureStored bool
}

// ending is how a work left the planning rounds.
type ending int

const (
	committed ending = iota
	unchanged
	postponed
)

func (w *work) isParent() bool { return w.kind != nil && w.kind.Sharing != nil }

func (w *work) asked(why queue.Reason) bool {
	return slices.ContainsFunc(w.item.Requests, func(ask queue.Request) bool { return ask.Reason == why })
}

// only reports whether the work consists of nothing but asks that match.
func (w *work) only(match func(queue.Request) bool) bool {
	return len(w.item.Deliveries) == 0 && !slices.ContainsFunc(w.item.Requests, func(ask queue.Request) bool { return !match(ask) })
}

func (w *work) woken(n need) bool {
	return slices.ContainsFunc(w.item.Requests, func(ask queue.Request) bool { return ask.Reason == whyWake && string(ask.Data) == n.name() })
}

func (w *work) redelivered() bool {
	return slices.ContainsFunc(w.item.Deliveries, func(d queue.Delivery) bool { return d.Deliveries > 1 })
}

// interrupted reports whether any part of the prior claim's work may be missing.
// A blind claim can outlive a ticket that was never stored, and then only a redelivery shows it.
func (w *work) interrupted() bool {
	return w.prior.Rewire || w.asked(queue.Recover) || w.prior.Blind && w.redelivered()
}

// unfinished reports whether the prior claim's sends may be missing.
func (w *work) unfinished() bool { return w.prior.Dirty || w.interrupted() }

func (w *work) settling() bool {
	return slices.ContainsFunc(w.item.Requests, func(ask queue.Request) bool {
		return ask.Reason == whySettle && int64(ask.Token) == w.prior.Sent //nolint:gosec // a time after 1970
	})
}

// forced reports whether to send whatever the state says.
func (w *work) forced() bool { return w.asked(Repair) || w.asked(Remove) || w.settling() }

// mayBeLive reports whether any sink may hold the record.
func (w *work) mayBeLive() bool {
	return w.prior.Live || w.marker == markerLive || w.unfinished() && w.prior.Sent != 0
}

// revision is one value of a source key.
type revision struct {
	version
	data    []byte
	deleted bool

	decoded bool
	record  Record
	err     error
}

func revisionOf(entry store.Entry) *revision {
	return &revision{version: versionOf(entry), data: entry.Data, deleted: entry.Deleted}
}

func delivered(d queue.Delivery) *revision {
	return &revision{version: version{d.Seq, d.Time.UnixNano()}, data: d.Data, deleted: store.IsTombstone(d.Header)}
}

func compareAsks(a, b queue.Request) int {
	return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Token, b.Token), bytes.Compare(a.Data, b.Data))
}
