package entity

import (
	"math"
	"slices"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// The reasons for a request that entities add to the queue's. With Request.Since, lookups are asked afresh.
const (
	// Resync sends the newest revision again, unless it is a delete that is known to have been sent.
	Resync queue.Reason = "resync"
	// Repair sends the newest revision again, whatever it is.
	Repair queue.Reason = "repair"
	// Remove is Repair that also removes a record of which the source has no good revision.
	Remove queue.Reason = "remove"

	// Mend is the audit's: it sends what differs, and removes only what is revoked.
	Mend queue.Reason = "mend"
	// MendResync is Resync with the care of Mend, for the sinks that have not been sent the record since Request.Since.
	MendResync queue.Reason = "mend resync"
	// Requeue is Mend for a record whose jobs may be lost.
	Requeue queue.Reason = "requeue"
	// Relink is Mend for a record that lacks its edge to the need named in Data.
	Relink queue.Reason = "relink"

	// Link stores only the edges of a record that has no state, so that its parents can revoke it before Mend gets to it.
	Link queue.Reason = "link"

	// woken says that the need named in Data has changed, and that the record's edge to it is about to be deleted.
	woken queue.Reason = "wake"
	// reshare stores a parent's share again: a child has found it missing or behind for too long.
	reshare queue.Reason = "reshare"
	// regroup says that the record's children have changed.
	regroup queue.Reason = "regroup"
	// rejoin is Mend for a child whose entry is wrong under the parent whose ID is in Data.
	rejoin queue.Reason = "rejoin"
	// due is for an entry in a backlog.
	due queue.Reason = "due"
	// answered has a lateAnswer in Data.
	answered queue.Reason = "answered"
	// repeated is the first release's request to send the newest once more.
	repeated queue.Reason = "settle"
)

// lateAnswer is what a sink said after the record's claim was given up.
type lateAnswer struct {
	Ticket  string            `json:"ticket"`
	Holding reconcile.Holding `json:"holding"`
}

// asked is what an item's messages and requests add up to.
type asked struct {
	delivered, redelivered bool
	// onlyDeleted says that all it brings is one tombstone.
	onlyDeleted bool
	force       reconcile.Force
	// resendBefore limits a resync to the sinks that were last sent the record before then.
	resendBefore reconcile.Time
	// askAfter is how old a lookup's answer may be.
	askAfter reconcile.Time
	// onlyAudit says that nobody but the audit asks.
	onlyAudit bool
	// onlyLink says that it asks for nothing but Link.
	onlyLink bool
	// recovered says that a batch with this key lost its ticket.
	recovered         bool
	replayed, reshare bool
	// retried says that the item brings one of the record's jobs, and requeue that all of them are to be stored anew.
	retried, requeue bool
	// unlinked names the needs that the record has no edge to.
	unlinked []string
	answers  []lateAnswer
	// regrouped says that its children have changed, and onlyRegrouped that there is no other reason.
	regrouped, onlyRegrouped bool
	// misplaced lists the parents under which a child's entry is wrong.
	misplaced []string
	// postponed is how often the item has been put off.
	postponed int
}

func askedOf(item *queue.Item, now reconcile.Time) asked {
	a := asked{delivered: len(item.Deliveries) > 0, onlyAudit: len(item.Deliveries) == 0}
	a.onlyDeleted = len(item.Deliveries) == 1 && len(item.Requests) == 0 && store.IsTombstone(item.Deliveries[0].Header)
	a.onlyRegrouped = !a.delivered && len(item.Requests) > 0
	a.onlyLink = a.onlyRegrouped
	a.redelivered = slices.ContainsFunc(item.Deliveries, func(d queue.Delivery) bool { return d.Deliveries > 1 })
	for _, r := range item.Requests {
		a.add(r, now)
	}
	return a
}

func (a *asked) add(r queue.Request, now reconcile.Time) {
	a.postponed, a.askAfter = max(a.postponed, r.Attempt), max(a.askAfter, min(reconcile.Time(r.Since), now))
	a.onlyAudit = a.onlyAudit && slices.Contains([]queue.Reason{Mend, MendResync, Requeue, Relink, Link, rejoin}, r.Reason)
	a.onlyLink = a.onlyLink && r.Reason == Link
	a.onlyRegrouped = a.onlyRegrouped && r.Reason == regroup
	switch r.Reason {
	case queue.Replay:
		a.force, a.replayed, a.askAfter = max(a.force, reconcile.Replay), true, now
	case Resync:
		a.force, a.resendBefore, a.askAfter = max(a.force, reconcile.Resync), math.MaxInt64, now
	case MendResync:
		a.force, a.resendBefore = max(a.force, reconcile.Resync), max(a.resendBefore, reconcile.Time(r.Since))
	case Repair, repeated:
		a.force = max(a.force, reconcile.Repair)
	case Remove:
		a.force = reconcile.Evict
	case queue.Recover:
		a.recovered = true
	case queue.Retry, due:
		a.retried = true
	case reshare:
		a.reshare = true
	case regroup:
		a.regrouped = true
	case rejoin:
		a.misplaced = append(a.misplaced, string(r.Data))
	case Requeue:
		a.requeue = true
	case woken, Relink:
		a.unlinked = append(a.unlinked, string(r.Data))
	case answered:
		var late lateAnswer
		if json.Unmarshal(r.Data, &late) == nil {
			a.answers = append(a.answers, late)
		}
	}
}
