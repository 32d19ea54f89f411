package reconcile

import (
	"slices"

	"github.com/ratchet/ratchet/internal/retry"
)

// Result is how the building of a record's newest good revision ended.
type Result int

// The results.
const (
	// Unavailable says that no good revision can be had: the source lacks the key, or has only malformed ones.
	Unavailable Result = iota
	Built
	Deleted
	// Waiting says that a parent or a lookup's value is missing.
	Waiting
	// Blocked says that the build failed for a reason that may pass.
	Blocked
)

// Marker is a record's value in the markers bucket.
type Marker int

// The markers.
const (
	// NoMarkers says that the program keeps none, or that they were not read.
	NoMarkers Marker = iota
	Unmarked
	MarkedLive
	MarkedDeleted
)

// Force is how far to send whatever the state says.
type Force int

// The degrees of force. Each includes those before it.
const (
	Unforced Force = iota
	// Replay tries again what was refused or is backing off.
	Replay
	// Resync sends everything again, but for a removal that is known to have been sent.
	Resync
	// Repair sends everything again.
	Repair
	// Evict also removes a record of which no good revision can be had.
	Evict
)

// Input is all that is known of a record.
type Input struct {
	Prior  *State
	Marker Marker
	Force  Force
	// Lost says that the record may have been synced under a state which is gone.
	Lost bool
	// Unaccounted says that there may have been sends which the state knows nothing of, as after a restore.
	Unaccounted bool
	// Abandoned says that the prior claim itself was never committed, not only that a later batch with its key failed.
	Abandoned bool
	// Newest is the source's newest revision, or zero if it lacks the key. Malformed says what is wrong with it.
	Newest    Revision
	Malformed string

	Result Result
	// From is the revision that was built, and Needs and Inputs what that took.
	From   Revision
	Needs  []Need
	Inputs Inputs
	// ReadChildren says that the build did what none of the first release could.
	ReadChildren bool
	// Cause is why it is Blocked, and Tried says that this is a failure of the record's own.
	Cause Cause
	Tried bool
	// Revoked says that the parents no longer allow what the sinks may hold.
	Revoked bool
	Now     Time
}

// Action is what to do about the sinks.
type Action int

// The actions.
const (
	// Keep leaves the sinks with what they have.
	Keep Action = iota
	// Put brings them in line with what was built.
	Put
	// Remove takes the record out of them.
	Remove
)

// Decision is a record's next state, but for its sinks and its share.
type Decision struct {
	Next   State
	Action Action
	// Withdraws says that a record which may be live is removed.
	Withdraws bool
	// Resend says that every sink is sent the action, whatever the state says of it.
	Resend bool
	// Unknown says that a sink without a holding may have the record all the same.
	Unknown bool
	// Adopt says that the first release has finished this very action, so that the sinks it knew need nothing.
	Adopt bool
}

// MayBeLive reports whether any sink may hold the record, beyond removals that the state lists as owed.
func (in *Input) MayBeLive() bool {
	prior := in.Prior
	switch {
	case prior.Live:
		return true
	case prior.Tracked && prior.Dirty && len(prior.Sinks) > 0:
		return false // the marker is written only when every sink has confirmed
	case !prior.Tracked && prior.Dirty && prior.Sent != 0:
		return true
	}
	return in.Marker == MarkedLive || in.Lost && in.Marker == NoMarkers && in.Result != Deleted
}

// Created reports whether the record is new to the sinks. It stays so until all have confirmed it.
func (in *Input) Created() bool {
	prior := in.Prior
	finished := prior.Live && (!prior.Creating || !prior.Dirty)
	switch in.Marker {
	case NoMarkers:
		return !finished && (!in.Lost || prior.Sent != 0)
	case MarkedLive:
		return false
	}
	// A marker that was lost makes a create only of a new revision.
	return !finished || in.Newest != prior.Built()
}

// Decide is the table of what happens to a record.
func Decide(in *Input) Decision {
	prior := in.Prior
	d := Decision{Next: State{
		Seen: prior.Seen, Deleted: prior.Deleted, Live: prior.Live, Creating: prior.Creating && prior.Dirty, Incarnation: prior.Incarnation,
		Needs: prior.Needs, KiB: prior.KiB, Sent: prior.Sent, Tracked: prior.Tracked, Inputs: prior.Inputs, Share: prior.Share, Shared: prior.Shared,
	}}
	if in.Newest != (Revision{}) {
		d.Next.Seen = in.Newest
	}
	d.Next.setBuilt(prior.Built())

	switch {
	case in.Result == Built:
		d.follow(in)
		d.Action, d.Next.Creating = Put, in.Created()
		d.Resend = in.Force >= Repair || in.Unaccounted
		d.Adopt = in.finishedUntracked() && !in.ReadChildren && !d.Resend && in.Force < Resync && prior.Live && in.From == prior.Built() && sameNeeds(in.Needs, prior.Needs)
	case in.Result == Deleted:
		d.follow(in)
		// A delete that is news is sent unless it is known to have been.
		news := in.From != prior.Built() || in.Force >= Resync
		d.remove(in, news && !in.knownRemoved() || in.Unaccounted)
	case in.Result == Waiting:
		d.follow(in)
		d.remove(in, in.Unaccounted)
	case in.Result == Unavailable && (in.Force == Evict || prior.Deleted):
		d.Next.Deleted, d.Next.Needs = true, nil
		d.remove(in, false)
	case in.Revoked, in.Result == Unavailable && in.halfCreated():
		d.remove(in, false)
	case !prior.Live && prior.Dirty && (prior.Sent != 0 || len(prior.Sinks) > 0):
		d.remove(in, false) // go on with a removal that is under way
	}
	d.Unknown = d.Resend || !prior.Tracked && prior.Sent != 0
	if in.Result == Blocked {
		d.Next.Retry = in.retry()
	}
	return d
}

// follow takes over the result of a build that ran to its end.
func (d *Decision) follow(in *Input) {
	next := &d.Next
	next.setBuilt(in.From)
	next.Live, next.Deleted, next.Needs, next.Tracked = in.Result == Built, in.Result == Deleted, in.Needs, true
	next.Lookups, next.Answers = in.Inputs.Lookups, in.Inputs.Answers
	if next.Deleted {
		next.Needs, next.Inputs = nil, Inputs{}
	}
}

func (d *Decision) remove(in *Input, anyway bool) {
	prior, mayBeLive := in.Prior, in.MayBeLive()
	d.Next.Live, d.Next.Creating = false, false
	d.Withdraws = mayBeLive
	d.Resend = anyway || in.Force >= Repair || mayBeLive && !prior.Live
	d.Adopt = in.finishedUntracked() && !mayBeLive && !d.Resend
	if mayBeLive || d.Resend || d.Adopt || prior.Dirty && prior.Sent != 0 || slices.ContainsFunc(prior.Sinks, Holding.unfinished) {
		d.Action, d.Next.Tracked = Remove, true
	}
	if prior.Live || mayBeLive && in.Marker == MarkedLive {
		d.Next.Incarnation++
	}
}

func (in *Input) finishedUntracked() bool {
	return !in.Prior.Tracked && in.Prior.Sent != 0 && !in.Prior.Dirty
}

// sameNeeds compares only what the first release stores.
func sameNeeds(now, stored []Need) bool {
	for _, n := range now {
		n.Optional = false
		if !n.Never && !slices.Contains(stored, n) {
			return false
		}
	}
	return !slices.ContainsFunc(stored, func(had Need) bool {
		return !slices.ContainsFunc(now, func(n Need) bool { return n.Target() == had.Target() })
	})
}

func (in *Input) knownRemoved() bool {
	if in.Marker == NoMarkers || in.Prior.Tracked && in.Prior.Dirty {
		return in.Prior.Sent != 0
	}
	return in.Marker == MarkedDeleted
}

// halfCreated reports whether a crash has left it unknown which sinks have a record that can never be sent again.
func (in *Input) halfCreated() bool {
	return in.Malformed != "" && in.Prior.Creating && in.Abandoned && in.Prior.Sent != 0
}

func (in *Input) retry() Retry {
	prior := in.Prior.Retry
	if prior.Blocked == in.Cause && prior.Due > in.Now {
		return prior // its retry is stored already
	}
	next := Retry{Blocked: in.Cause, Attempts: prior.Attempts}
	if in.Tried {
		next.Attempts++
		next.Due = in.Now.Add(retry.Stored.Delay(next.Attempts))
	}
	return next
}
