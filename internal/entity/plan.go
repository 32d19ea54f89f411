package entity

import (
	"context"
	"errors"
	"slices"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/retry"
)

// plan is what is to happen to one record.
type plan struct {
	next     state
	sends    []send
	warnings []warning
	// sending says that the sinks are to be brought in line with next.Live, even if that takes no message.
	sending bool
	// err is why the build or a send failed.
	err error
	// parentBehind is the key of a parent that must be brought up to date first. Nothing else is set then.
	parentBehind string
	// bodyless says that no good revision could be had.
	bodyless bool
	// sharing says to store next.Share, and waking that its children must be built again.
	sharing, waking bool
	// probes are the missing lookups that the claim stored an edge to.
	probes []need
}

// decide sets the work's plan, or returns what has to be read or waited for first.
func (p *planner) decide(ctx context.Context, w *work) error {
	prior := &w.prior
	w.plan = plan{next: state{
		Seen: prior.Seen, Reason: prior.Reason, Deleted: prior.Deleted, Live: prior.Live, Waits: prior.Waits,
		Needs: prior.Needs, Sent: prior.Sent, Unsure: prior.Unsure, Share: prior.Share, Shared: prior.Shared,
		Removals: prior.Removals,
	}}
	if w.newest != nil {
		w.next.Seen, w.next.Reason = w.newest.version, ""
	}
	w.next.setGood(prior.good())

	good, b, err := p.newestGood(ctx, w)
	if good == nil && err == nil {
		w.bodyless = true
		b, err = p.withoutBody(ctx, w)
	}
	if behind, ok := errors.AsType[behindError](err); ok {
		w.plan = plan{parentBehind: behind.key}
		return nil
	}
	if _, ok := errors.AsType[blockedError](err); ok || errors.Is(err, errUnread) || errors.Is(err, errNoHistory) {
		return err
	}
	p.follow(ctx, w, good, b, err)
	if w.isParent() {
		w.planShare(good)
	}
	return nil
}

// newestGood builds the newest revision that is not malformed. It returns nil and no error when none can be had.
func (p *planner) newestGood(ctx context.Context, w *work) (*revision, *Builder, error) {
	if w.newest == nil {
		return nil, nil, nil
	}
	b, err := p.build(ctx, w, w.newest)
	if !malformed(err) {
		return w.newest, b, err
	}
	if w.next.Reason = reason(err); w.older == nil {
		return nil, nil, errNoHistory
	}
	for _, r := range w.older {
		if b, err := p.build(ctx, w, r); !malformed(err) {
			return r, b, err
		}
	}
	return nil, nil, nil
}

func malformed(err error) bool {
	return err != nil && retry.IsPermanent(err) && !errors.Is(err, flat.ErrDeleted)
}

var errKeep = errors.New("the sinks keep what they have")

// withoutBody decides for a record that cannot be built again. It stays as it is,
// unless its parents no longer allow what the sinks may hold.
func (p *planner) withoutBody(ctx context.Context, w *work) (*Builder, error) {
	b := p.newBuilder(ctx, w)
	if w.prior.Deleted || w.asked(Remove) {
		return b, flat.ErrDeleted
	}
	if !w.mayBeLive() {
		return b, errKeep
	}
	// A create that was committed stays, even if a later batch with its key lost its ticket.
	revoked := (w.prior.Dirty && w.prior.Creating || w.unfinished() && !w.prior.Live) && w.prior.Sent != 0
	for _, n := range w.prior.Needs {
		kind := p.Kind(n.Kind)
		if n.Lookup || kind == nil || kind.Sharing == nil {
			continue
		}
		now, err := b.Parent(kind, n.ID, n.Value != "")
		if err != nil {
			return b, err
		}
		old := n.Value
		if w.unfinished() {
			old = "" // the sinks may hold what was built from any earlier share
		}
		revoked = revoked || n.Value != "" && now != old && kind.Sharing.Revokes(old, now)
	}
	if revoked {
		return b, errWaiting
	}
	return b, errKeep
}

// follow turns the result of a build into the next state and the sends that lead to it.
func (p *planner) follow(ctx context.Context, w *work, good *revision, b *Builder, err error) {
	prior, next := &w.prior, &w.next
	deleted, waiting := errors.Is(err, flat.ErrDeleted), errors.Is(err, errWaiting)
	switch {
	case errors.Is(err, errKeep):
		if prior.Dirty || !prior.Live {
			next.Waits = ""
		}
		return
	case err != nil && !deleted && !waiting:
		w.fail(err)
		// An edge that woke us is used up, and only a build can say which to store.
		next.Creating, next.Rewire = prior.Creating && w.unfinished(), w.interrupted() || w.asked(whyWake)
		return
	}
	if good != nil {
		next.setGood(good.version)
	}
	next.Deleted, next.Live, next.Needs, next.Waits = deleted, err == nil, b.needs, ""
	if deleted {
		next.Needs = nil
	}
	if n := len(b.needs); waiting && n > 0 && b.needs[n-1].Missing {
		next.Waits = "needs " + b.needs[n-1].Kind + ":" + b.needs[n-1].ID
	}

	changed, repair := next.good() != prior.good(), w.forced()
	switch {
	case next.Live:
		w.sending = changed || repair || !prior.Live || !slices.Equal(next.Needs, prior.Needs) ||
			w.unfinished() || w.asked(Resync) || p.consumer.startedOver(w)
		next.Creating = b.created && w.sending
	case deleted && (changed || w.asked(Resync)):
		w.sending = repair || w.mayBeLive() || !p.knownRemoved(w)
	default:
		w.sending = repair || w.mayBeLive()
	}
	if w.sending && !next.Live {
		b = p.newBuilder(ctx, w)
		b.deleted = deleted
		if err := b.run(func() error { return w.kind.Remove(b) }); err != nil {
			w.sending, next.Live = false, prior.Live
			w.fail(err)
		}
	}
	if !w.sending {
		return
	}
	if w.warnings = b.warnings; validID(w.id) {
		w.sends = b.sends
	}
	if !next.Live && (prior.Live || w.marker == markerLive) {
		next.Removals++
	}
}

func (p *planner) knownRemoved(w *work) bool {
	if p.markers != nil {
		return w.marker == markerDeleted
	}
	return w.prior.Sent != 0
}

// planShare works out what a parent tells its children.
func (w *work) planShare(good *revision) {
	prior, next, sharing := &w.prior, &w.next, w.kind.Sharing
	now := share{Live: next.Live, Of: next.Seen}
	if w.err != nil || w.bodyless && !w.sending {
		// It is as live as it was, if only through the program that we took over from.
		now.Live = prior.Share != nil && prior.Share.Live || prior.Share == nil && w.mayBeLive()
	}
	now.Value = next.Shared
	var err error
	if good != nil && good.record != nil && good.err == nil {
		var shared string
		switch shared, err = good.record.Shared(); {
		case w.err == nil || next.Shared == "":
			now.Value, next.Shared = shared, shared
		case shared != next.Shared && sharing.Revokes(next.Shared, shared):
			now.Value = shared // a revision that is not yet known to be good can only take away
		}
	}
	if w.newest == nil && prior.Share != nil {
		now.Value = prior.Share.Value
	} else if err == nil && w.newest != nil && next.Reason != "" && now.Live {
		now.Value, err = sharing.Malformed(now.Value, w.newest.data)
	}
	if err != nil {
		now.Live, next.Reason = false, reason(err) // fail closed
	}
	if !now.Live {
		now.Value = ""
	}

	redo := w.interrupted() || w.shareTouched
	w.waking = redo || prior.Share == nil || prior.Share.Live != now.Live || prior.Share.Value != now.Value
	// Children can check a plain share against any later revision by themselves.
	plain := now.Live && w.err == nil && next.Reason == "" && good != nil
	if w.sharing = w.waking || !plain && prior.Share.Of != now.Of; w.sharing {
		next.Share = &now
	}
}
