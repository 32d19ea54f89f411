package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
)

const maxReason = 500

// plan is what is to happen to one record.
type plan struct {
	// With either of these, there is no plan. parentBehind is the key of a parent that must be brought up to date first,
	// and hangs says that Remove or a function of Share does not return.
	parentBehind string
	hangs        bool

	in reconcile.Input
	reconcile.Decision
	finding Finding
	// revokes says that the sinks may hold what must not stay.
	revokes bool
	// err is why the build is blocked.
	err error

	// builder is that of the first build, and parents are those that the plan rests on.
	builder *Builder
	parents []*parent
	// sinks has an entry for each declared sink that the record has to do with, and foreign the holdings of others.
	sinks   []sinkPlan
	foreign []reconcile.Holding
	bytes   int

	// storesShare says to store Next.Share, and wakes that its children must be built again.
	storesShare, wakes bool
}

// draft makes one plan, by calling the user's functions. It changes nothing but the planner's caches.
type draft struct {
	facts
	planner      *planner
	destinations []destination
	notice       *Notice
	now          reconcile.Time

	// record is the decoded revision that was built, and shared what it shares if it is a parent.
	record Record
	shared string
	// placed is where a child's newest revision that decodes belongs.
	placed *reconcile.Membership
	// builds has the builders of the record as updated and as created.
	builds [2]*Builder
}

func (d *draft) plan(ctx context.Context) (*plan, error) {
	defer func() { d.record, d.builds = nil, [2]*Builder{} }() // any one plan keeps all drafts of its round alive
	p := d.newPlan()
	if err := d.buildNewestGood(ctx, p); err != nil {
		return nil, err
	}
	if err := d.decide(ctx, p); err != nil {
		return nil, err
	}
	p.finding = d.classify(p)
	if d.asked.onlyLink && p.finding != Revoked {
		return d.link(p), nil
	}
	if d.asked.onlyAudit && !d.planner.dry && p.finding.spared() {
		return d.leaveAlone(p.finding), nil
	}
	return p, nil
}

func (d *draft) newPlan() *plan {
	p := &plan{in: reconcile.Input{Prior: &d.prior, Marker: d.marker, Force: d.asked.force, Now: d.now, Lost: d.lost, Abandoned: d.abandoned}}
	if d.newest != nil {
		p.in.Newest = d.newest.Revision
		first := cmp.Or(d.prior.Seen.Written, d.newest.Written)
		p.in.Lost = d.lost || d.prior.Sent == 0 && time.Unix(0, min(first, d.newest.Written)).Before(d.notice.Lost)
	}
	skipped := d.newest != nil && d.prior.Seen.Number == 0 && time.Unix(0, d.newest.Written).Before(d.notice.Audited)
	p.in.Unaccounted = p.in.Lost || d.prior.Sent.Std().Before(d.notice.Lost) && (d.prior.Sent != 0 || d.notice.Healing || skipped)
	if d.prior.Seen.Number == 0 && d.marker != reconcile.Unmarked {
		d.prior.Incarnation = d.notice.Incarnation // it may have had a state
	}
	return p
}

// leaveAlone returns the plan that changes nothing but the record's edges.
func (d *draft) leaveAlone(finding Finding) *plan {
	p := d.newPlan()
	p.finding, p.foreign, p.Next = finding, d.prior.Sinks, d.prior
	d.planMembership(p, d.prior.Child)
	return p
}

// link returns the plan that only ties a record without a state to the parents of its build.
func (d *draft) link(built *plan) *plan {
	p := d.leaveAlone(Deferred)
	if d.basisUnknown() && len(p.Next.Needs) == 0 {
		p.Next.Needs, p.parents = liveParents(built.in.Needs), built.parents
	}
	return p
}

// buildNewestGood builds the newest revision that is not malformed, and sets the plan's input from it.
func (d *draft) buildNewestGood(ctx context.Context, p *plan) error {
	in := &p.in
	if d.newest == nil {
		if d.prior.Built() != d.prior.Seen && d.asked.force != reconcile.Evict {
			in.Malformed = d.prior.Reason
		}
		return nil
	}
	for i := 0; i <= len(d.older); i++ {
		r, err := d.newest, d.failure
		if i > 0 {
			r, err = d.older[i-1], nil
		}
		if err == nil {
			err = d.build(ctx, p, r)
		} else if d.isParent() && !retry.IsPermanent(err) {
			d.shareUnbuilt(r)
		}
		switch {
		case premature(err):
			return err
		case !retry.IsPermanent(err) || errors.Is(err, flat.ErrDeleted):
			in.From = r.Revision
			p.take(err)
			return nil
		case i == 0 && d.older == nil:
			return errNoHistory
		case i == 0:
			in.Malformed = reason(err)
			if p.builder != nil && d.basisUnknown() {
				in.Needs = liveParents(p.builder.needs)
			}
		}
		p.builder, d.shared = nil, ""
	}
	return nil
}

func reason(err error) string { return cmp.Or(notes.Clip(err.Error(), maxReason), "malformed") }

var errBadID = retry.Permanent(fmt.Errorf("the key's ID must be a valid KV key of at most %d bytes", maxID))

func (d *draft) build(ctx context.Context, p *plan, r *revision) (err error) {
	d.builds = [2]*Builder{}
	if d.record, err = r.decode(d.kind); errors.Is(err, flat.ErrDeleted) {
		return cmp.Or(d.place(nil), err)
	} else if err != nil {
		return err
	}
	if err := d.place(d.record); err != nil {
		return err
	}
	if d.isParent() {
		if d.shared, err = d.planner.shareOf(d.record); err != nil {
			return err
		}
	}
	// What the sinks confirmed at the record's creation compares only with a build as of then.
	created := p.in.Created() || r.Revision == d.prior.Built() && d.asked.force < reconcile.Resync && !d.prior.Dirty &&
		slices.ContainsFunc(d.prior.Sinks, func(h reconcile.Holding) bool { return h.Created })
	p.builder, err = d.buildAs(ctx, created)
	if !validID(d.id) && (err == nil || p.builder.stop != nil) {
		return errBadID
	}
	return err
}

// shareUnbuilt finds what a parent shares although its Build is too slow, since that may revoke its children.
func (d *draft) shareUnbuilt(r *revision) {
	if record, err := r.decode(d.kind); err == nil {
		if shared, err := d.planner.shareOf(record); err == nil {
			d.shared = shared
		}
	}
}

// buildAs builds the decoded record as created or as updated, once.
func (d *draft) buildAs(ctx context.Context, created bool) (*Builder, error) {
	this, other := &d.builds[0], d.builds[1]
	if created {
		this, other = &d.builds[1], d.builds[0]
	}
	switch {
	case *this != nil:
		return *this, nil
	case other != nil && !other.askedCreated:
		return other, nil
	}
	*this = d.newBuilder(created)
	return *this, (*this).build(ctx, d.record)
}

func (d *draft) newBuilder(created bool) *Builder {
	return &Builder{world: d, syncer: d.planner.Syncer, kind: d.kind, id: d.id, created: created, incarnation: d.prior.Incarnation}
}

// decode returns the revision's record, flat.ErrDeleted, or a permanent error.
func (r *revision) decode(kind *Kind) (record Record, err error) {
	if r.deleted {
		return nil, flat.ErrDeleted
	}
	defer retry.Recover(&err)
	record, err = kind.Decode(r.data)
	return record, retry.Permanent(err)
}

// take sets the plan's input from the result of a build.
func (p *plan) take(err error) {
	in := &p.in
	if b := p.builder; b != nil {
		in.Needs, in.Inputs, in.ReadChildren, p.parents = b.needs, b.inputs, b.readChildren, b.parents
	}
	switch {
	case err == nil:
		in.Result = reconcile.Built
	case errors.Is(err, errWaiting):
		in.Result = reconcile.Waiting
	case errors.Is(err, flat.ErrDeleted):
		in.Result = reconcile.Deleted
	default:
		p.block(err)
	}
}

func (p *plan) block(err error) {
	p.err, p.in.Result, p.in.Cause, p.in.Tried = err, reconcile.Blocked, reconcile.Cause{Kind: reconcile.BuildFails}, true
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		p.in.Cause, p.in.Tried = blocked.cause, blocked.tried
	}
}

// decide turns the input into the next state, and a step for each sink.
func (d *draft) decide(ctx context.Context, p *plan) (err error) {
	if p.in.Result == reconcile.Built {
		p.revokes = d.narrowed(p)
	} else if p.in.Revoked, err = d.revoked(p); err != nil {
		return err
	}
	p.revokes = p.revokes || p.in.Revoked
	p.Decision = reconcile.Decide(&p.in)
	if len(p.Next.Needs) == 0 && p.Action == reconcile.Keep && d.basisUnknown() && p.in.MayBeLive() {
		p.Next.Needs = liveParents(p.in.Needs) // so that a change to one of them can still revoke it
	}
	if err := d.assignSinks(ctx, p); premature(err) {
		return err
	} else if err != nil {
		// Remove, or the second of two builds, has failed. The sinks keep what they have.
		if retry.IsPermanent(err) && p.in.Malformed == "" {
			p.in.Malformed = reason(err)
		}
		p.block(err)
		p.in.Revoked = false
		p.Decision = reconcile.Decide(&p.in)
		p.Action = reconcile.Keep
		_ = d.assignSinks(ctx, p) // calls no user code
	}
	if d.newest != nil {
		p.Next.KiB = len(d.newest.data) >> 10
	}
	if d.isParent() {
		d.planShare(p)
	}
	d.planMembership(p, d.placed)
	return nil
}

// revoked reports, for a record that cannot be built, whether its parents no longer allow what the sinks may hold.
func (d *draft) revoked(p *plan) (revoked bool, _ error) {
	if result := p.in.Result; result == reconcile.Waiting || result == reconcile.Deleted || !p.in.MayBeLive() {
		return false, nil
	}
	needs := d.prior.Needs
	if len(needs) == 0 && d.basisUnknown() {
		needs = p.in.Needs // no state says what it was built from, so go by the parents that this build got to
	}
	for _, n := range needs {
		kind := d.planner.Kind(n.Kind)
		if n.Lookup || kind == nil || kind.Sharing == nil {
			continue
		}
		now, err := d.parent(kind, n.ID)
		if premature(err) {
			return false, err
		} else if err != nil {
			continue
		}
		p.parents = append(slices.Clip(p.parents), now)
		old := n.Value
		if d.sharesUnknown(p) {
			old = "" // the sinks may hold what was built from any earlier share
		}
		switch {
		case !now.Live && !n.Optional:
			revoked = true
		case n.Value != "" && now.Value != old:
			revoked = revoked || kind.Sharing.Revokes(old, now.Value)
		}
	}
	return revoked, nil
}

func (d *draft) sharesUnknown(p *plan) bool {
	return d.basisUnknown() || d.prior.Interrupted || p.in.Unaccounted
}

// basisUnknown reports whether no state says what the sinks' version of the record was built from.
func (d *draft) basisUnknown() bool { return d.prior.Built().Number == 0 }

func liveParents(needs []reconcile.Need) []reconcile.Need {
	return slices.DeleteFunc(slices.Clone(needs), func(n reconcile.Need) bool { return n.Lookup || n.Missing })
}

// narrowed reports, for a record that was built, whether it replaces a version that its parents revoke.
func (d *draft) narrowed(p *plan) bool {
	unknown := d.sharesUnknown(p)
	for _, n := range p.in.Needs {
		if n.Value == "" || !p.in.MayBeLive() {
			continue
		}
		revokes := d.planner.Kind(n.Kind).Sharing.Revokes
		if unknown && revokes("", n.Value) || slices.ContainsFunc(d.prior.Needs, func(had reconcile.Need) bool {
			return had.Target() == n.Target() && had.Value != n.Value && revokes(had.Value, n.Value)
		}) {
			return true
		}
	}
	return false
}

func (d *draft) planShare(p *plan) {
	sharing := reconcile.Sharing{Value: d.shared, Revokes: d.kind.Sharing.Revokes, Malformed: func(last string) (string, error) {
		shared, err := d.kind.Sharing.Malformed(last, d.newest.data)
		return shared, cmp.Or(err, d.planner.checkShare(shared))
	}}
	if b := p.builder; b != nil && p.in.Result != reconcile.Deleted {
		sharing.Ancestors = reconcile.Ancestry(b.hash(), b.ancestors)
	}
	var err error
	if p.storesShare, p.wakes, err = reconcile.NextShare(&p.in, &p.Decision, sharing); err != nil {
		p.in.Malformed = reason(err)
	}
}
