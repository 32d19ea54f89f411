package entity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// planAndClaim returns the works whose plans are claimed and still hold. The others go round again, or are handed on.
func (b *batch) planAndClaim(ctx context.Context, works []*work, blind bool) ([]*work, error) {
	if err := b.planAll(ctx, works); err != nil {
		return nil, err
	}
	var claiming []*work
	rooms, now := rooms{}, reconcile.At(time.Now())
	for _, w := range inPhase(works, planned) {
		unplanned := w.parentBehind != "" || w.hangs
		if !unplanned {
			w.insistOnShare()
			b.admit(w, rooms, now)
		}
		switch {
		case blind && (unplanned || w.idle()):
			w.phase = toRead
		case unplanned:
			b.postpone(w)
		case w.asked.onlyRegrouped && w.seq == 0 && w.newest == nil:
			b.hand(w, unchanged) // children may name a parent that never comes
		case !w.idle():
			claiming = append(claiming, w)
		case w.fresh:
			b.hand(w, unchanged)
		default:
			w.phase = toRead // no compare-and-set will show that the read was stale
		}
	}
	if !b.Ticket.Held() {
		b.postpone(claiming...)
		return nil, nil
	}
	return b.claim(ctx, claiming, blind)
}

// insistOnShare stores a parent's share even if its state says that it is stored.
func (w *work) insistOnShare() {
	if w.Next.Share != nil && (w.shareTouched || w.asked.reshare) {
		w.storesShare, w.wakes = true, true
		if !w.finding.spared() {
			share := *w.Next.Share
			share.Of = w.Next.Seen
			w.Next.Share = &share
		}
	}
}

// idle reports whether the plan needs no write at all.
func (w *work) idle() bool {
	return !w.sendsNow() && !w.storesShare && !w.mayBeClaimed && w.Next.Same(&w.stored) && !w.prior.Interrupted && !w.lost &&
		!w.asked.regrouped && // only a claim fails that of another instance, which has read the children earlier
		len(w.asked.misplaced) == 0 && !w.renotes() && !slices.ContainsFunc(w.Next.Needs, w.links) &&
		(len(w.parents) == 0 || len(w.item.Requests) == 0) // only a claim checks a cached parent
}

var errTooLarge = retry.Permanent(errors.New("what it takes from its parents and lookups is too much to store: share less"))

// claim writes each work's state, then the edges, in one pipeline. A write for a parent is conditional on
// its share: that is the second look, which no lagging replica can fool. If the write succeeds, any
// later change to the parent finds the edge; if not, the child was built from an old share.
func (b *batch) claim(ctx context.Context, all []*work, blind bool) ([]*work, error) {
	works, writes, wasClaimed := all[:0], make([]store.Write, 0, len(all)), make([]bool, 0, len(all))
	payload := int(b.payload.Load())
	for _, w := range all {
		w.Next.Claim = reconcile.Claim{Ticket: b.Ticket.ID, Blind: blind, Interrupted: w.finding.spared() && w.Next.Interrupted}
		write := w.stateWrite()
		// What is left over is for the answers of sinks.
		if len(write.Data) > payload-min(payload/4, 32<<10) && w.failure == nil && w.newest != nil {
			w.phase, w.failure = toPlan, errTooLarge
			continue
		}
		works, writes, wasClaimed = append(works, w), append(writes, write), append(wasClaimed, w.mayBeClaimed)
		w.mayBeClaimed = true
	}
	edges := edgesFor(works, blind)
	var toCheck []*parent
	for _, e := range edges {
		writes = append(writes, e.write())
		if e.parent != nil && e.standing == unchecked && !slices.Contains(toCheck, e.parent) {
			toCheck = append(toCheck, e.parent)
		}
	}
	var checking errgroup.Group
	if len(toCheck) > 0 {
		checking.Go(func() error { return b.checkParents(ctx, toCheck) })
	}
	seqs, err := b.Ticket.Put(ctx, writes...)
	if err == nil && !b.env.State.ChecksOtherKeys() {
		err = b.lookAgain(ctx, edges, seqs[len(works):])
	}
	if err = cmp.Or(checking.Wait(), err); err != nil {
		for i, w := range works {
			w.inDoubt = w.inDoubt || seqs[i] == 0
		}
		return nil, err
	}

	for i, w := range works {
		if seqs[i] != 0 {
			w.seq = seqs[i]
		} else {
			w.phase, w.mayBeClaimed = toRead, wasClaimed[i]
		}
	}
	for i, e := range edges {
		if e.parent != nil && (seqs[len(works)+i] == 0 || e.standing == unchecked && e.parent.standing != current) {
			b.shares.Remove(shareKey(e.need))
			for _, w := range e.children {
				w.phase = min(w.phase, toPlan)
			}
		}
	}
	if lost := b.countConflicts(works); lost > 1 {
		retry.Sleep(ctx, time.Duration(lost)*time.Millisecond) // a cluster refuses writes that overlap on one key
	}
	return inPhase(works, planned), nil
}

// countConflicts postpones the works that keep losing, and returns the longest losing streak.
func (b *batch) countConflicts(works []*work) (longest int) {
	for _, w := range works {
		if w.phase == planned {
			continue
		}
		b.budget.releasePlan(w)
		w.conflicts++
		longest = max(longest, w.conflicts)
		if w.conflicts > maxConflicts {
			b.postpone(w)
		}
	}
	return longest
}

func (w *work) stateWrite() store.Write {
	key := StateKey(w.kind, w.id)
	if strings.Contains(key, "==") {
		w.Next.ID = w.id
	}
	return store.Write{Key: key, Data: store.Encode(&w.Next), If: key, Seq: w.seq}
}
