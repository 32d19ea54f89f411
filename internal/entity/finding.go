package entity

import (
	"cmp"
	"slices"

	"github.com/ratchet/ratchet/internal/reconcile"
)

// Finding is how a record differs from its state.
type Finding int

// The findings.
const (
	InStep Finding = iota
	// Unbuilt says that the record cannot be built now, so that nothing is known.
	Unbuilt
	// Unnoted says that the sinks are right, and that only the state lacks something.
	Unnoted
	// Missed says that the source has a revision that the state lacks.
	Missed
	// Unsent says that a sink has never had the record, or that what it has is unknown.
	Unsent
	// Outdated says that a parent or a lookup has changed since the record was sent.
	Outdated
	// Rebuilt says that Build gives other bytes for the same inputs.
	Rebuilt
	// Revoked says that a sink may hold what Share.Revokes forbids.
	Revoked

	// Withdrawn says that the record is to be taken out of a sink, and Vanished that this is because the source lacks it.
	Withdrawn
	Vanished
	// LookupGone says that a lookup no longer has a value which the record was sent with.
	LookupGone
	// Unstable is Rebuilt for a record that was sent for that reason already, and Contested while builds differ.
	Unstable
	Contested
	// Deferred says that the audit will send the record later.
	Deferred
	findings
)

// String names what was wrong, for the log and for status.
func (f Finding) String() string {
	names := map[Finding]string{Missed: "missed", Unsent: "unsent", Outdated: "outdated", Rebuilt: "rebuilt", Revoked: "revoked", Vanished: "removed"}
	return cmp.Or(names[f], "stranded")
}

// spared reports whether the audit must not act on the finding by itself.
func (f Finding) spared() bool { return f >= Withdrawn }

// classify says what the plan amounts to, for a record that nothing was known to be wrong with.
func (d *draft) classify(p *plan) Finding {
	prior, next := &d.prior, &p.Next
	sameRevision := next.Seen == prior.Seen
	// Sinks that are owed the record, or that a resync is for, need it whatever has become of it.
	var unsent, differs, removes bool
	for _, s := range p.sinks {
		if held := s.situation.Held; s.step == reconcile.Send && held.Status != reconcile.Owed {
			unsent = unsent || held.Print == 0 || s.situation.Resend
			differs = differs || held.Print != 0 && held.Print != s.situation.Want.AsConfirmed
			removes = removes || s.situation.Want.Print == reconcile.Absent && held.Revision != 0 && !held.Gone
		}
	}
	switch {
	case p.in.Revoked:
		return Revoked
	case p.in.Newest == reconcile.Revision{} && (p.in.MayBeLive() || next.Child.Counts()) && validID(d.id):
		return Vanished
	case p.revokes && p.Action == reconcile.Put && (differs || unsent):
		return Revoked
	case sameRevision && prior.Live && d.lookupGone(p) && (differs || !prior.Tracked || p.Withdraws):
		return LookupGone
	case p.Withdraws, removes:
		return Withdrawn
	case !sameRevision:
		return Missed
	case p.in.Result == reconcile.Blocked:
		return Unbuilt
	case differs && (next.Answers != prior.Answers || !slices.Equal(next.Needs, prior.Needs) || next.Built() != prior.Built()):
		return Outdated
	case unsent:
		return Unsent
	case differs && d.notice.Mixed:
		return Contested
	case differs && prior.Redone > reconcile.At(d.notice.Deployed):
		return Unstable
	case differs:
		next.Redone = d.now
		return Rebuilt
	}
	return InStep
}

// lookupGone reports whether the record now lacks a lookup's value that it had.
func (d *draft) lookupGone(p *plan) bool {
	return p.in.Result != reconcile.Blocked && slices.ContainsFunc(p.in.Needs, func(n reconcile.Need) bool {
		return n.Lookup && (!n.Never || d.prior.Tracked) &&
			!slices.ContainsFunc(d.prior.Needs, func(had reconcile.Need) bool { return had.Target() == n.Target() })
	})
}

// Mended returns how many records this instance has put right at the audit's request, by finding.
func (s *Syncer) Mended() []uint64 {
	counts := make([]uint64, findings)
	for f := range counts {
		counts[f] = s.mended[f].Load()
	}
	return counts
}
