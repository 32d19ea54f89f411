package entity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// planAndClaim returns the works whose plans are claimed and still hold. The others go round again, or are handed on.
func (b *batch) planAndClaim(ctx context.Context, works []*work, blind bool) ([]*work, error) {
	if err := b.planAll(ctx, works); err != nil {
		return nil, err
	}
	var claiming []*work
	for _, w := range inStage(works, planned) {
		switch {
		case blind && (w.parentBehind != "" || w.idle()):
			w.stage = toRead
		case w.parentBehind != "":
			b.postpone(w)
		case !w.idle():
			claiming = append(claiming, w)
		case w.fresh:
			b.hand(w, unchanged)
		default:
			w.stage = toRead // no compare-and-set will show that the read was stale
		}
	}
	if !b.Ticket.Held() {
		b.postpone(claiming...)
		return nil, nil
	}
	return b.claim(ctx, claiming, blind)
}

// idle reports whether the plan needs no write at all.
func (w *work) idle() bool {
	return !w.sending && !w.sharing && !w.claimed && w.next.same(&w.prior) && !w.interrupted() && !w.renotes() && !w.asked(whyWake) &&
		(len(w.next.Needs) == 0 || len(w.item.Requests) == 0) // only a claim checks a cached parent
}

// claim writes each work's state, then the edges, in one pipeline. A write for a parent is conditional on
// its share: that is the second look, which no lagging replica can fool. If the write succeeds, any
// later change to the parent finds the edge; if not, the child was built from an old share.
func (b *batch) claim(ctx context.Context, works []*work, blind bool) ([]*work, error) {
	now := time.Now().UnixMicro()
	writes := make([]store.Write, len(works))
	wasClaimed := make([]bool, len(works))
	for i, w := range works {
		w.next.Ticket, w.next.Blind = b.Ticket.ID, blind
		if len(w.sends) > 0 {
			w.next.Sent = max(now, w.prior.Sent+1)
		}
		if w.asked(queue.Recover) && w.prior.Sent != 0 {
			w.next.Unsure = now
		}
		writes[i], wasClaimed[i], w.claimed = w.stateWrite(), w.claimed, true
	}
	edges := b.edges(works, blind)
	var unchecked []*parent
	for _, e := range edges {
		writes = append(writes, e.write())
		if e.parent != nil && !e.parent.checked && !slices.Contains(unchecked, e.parent) {
			unchecked = append(unchecked, e.parent)
		}
	}
	var checking errgroup.Group
	if len(unchecked) > 0 {
		checking.Go(func() error { return b.checkParents(ctx, unchecked) })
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
			w.stage, w.claimed = toRead, wasClaimed[i]
		}
	}
	for i, e := range edges {
		if e.parent != nil && (seqs[len(works)+i] == 0 || e.parent.behind) {
			b.shares.Remove(shareKey(e.need))
			for _, w := range e.children {
				w.stage = min(w.stage, toPlan)
			}
		}
	}
	if lost := b.countConflicts(works); lost > 1 {
		retry.Sleep(ctx, time.Duration(lost)*time.Millisecond) // a cluster refuses writes that overlap on one key
	}
	return inStage(works, planned), nil
}

// lookAgain is the second look for a server that may have ignored an edge's condition. It reads the shares
// now that the edges are stored, and zeroes the sequence of each edge whose parent has changed.
func (b *batch) lookAgain(ctx context.Context, edges []*edge, seqs []uint64) error {
	var keys []string
	position := map[need]int{}
	for _, e := range edges {
		if _, listed := position[e.need]; e.parent != nil && !listed {
			position[e.need], keys = len(keys), append(keys, shareKey(e.need))
		}
	}
	shares, err := b.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	for i, e := range edges {
		if e.parent != nil && shares[position[e.need]].Seq != e.parent.seq {
			seqs[i] = 0
		}
	}
	return nil
}

// countConflicts postpones the works that keep losing, and returns the longest losing streak.
func (b *batch) countConflicts(works []*work) (longest int) {
	for _, w := range works {
		if w.stage == planned {
			continue
		}
		w.conflicts++
		if longest = max(longest, w.conflicts); w.conflicts > maxConflicts {
			b.postpone(w)
		}
	}
	return longest
}

func (w *work) stateWrite() store.Write {
	key := stateKey(w.kind, w.id)
	return store.Write{Key: key, Data: store.Encode(&w.next), If: key, Seq: w.seq}
}

// edge is one write that ties children to a need.
type edge struct {
	need     need
	parent   *parent
	children []*work
	// keys are those of the children that have no edge yet.
	keys []string
}

// edges returns an edge for each need of the works. Those of a blind round list one child each,
// so that a wrong guess overwrites the edge which the child has, and does not add one.
func (b *batch) edges(works []*work, blind bool) []*edge {
	var edges []*edge
	byNeed := map[need]*edge{}
	for _, w := range works {
		if blind {
			clear(byNeed)
		}
		for _, n := range w.next.Needs {
			n = n.target()
			wire, parent := w.wires(n), b.parents[n]
			if parent != nil && (!parent.read || parent.planning != nil) || w.err != nil {
				parent = nil // the need is carried over, and was not built from
			}
			if !wire && parent == nil {
				continue
			}
			e := byNeed[n]
			if e == nil {
				e = &edge{need: n}
				byNeed[n], edges = e, append(edges, e)
			}
			if e.children, e.parent = append(e.children, w), cmp.Or(e.parent, parent); wire {
				e.keys = append(e.keys, w.item.Key)
			}
			if wire && n.Lookup {
				w.probes = append(w.probes, n)
			}
		}
	}
	return edges
}

// wires reports whether the work has to store an edge to n.
func (w *work) wires(n need) bool {
	return w.err == nil && (w.interrupted() || w.woken(n) ||
		!slices.ContainsFunc(w.prior.Needs, func(had need) bool { return had.target() == n }))
}

func (e *edge) write() store.Write {
	write := store.Write{Key: "check." + e.need.name()} // with no edge to store, only the condition matters
	if len(e.keys) > 0 {
		write.Data = store.Encode(e.keys)
		sum := sha256.Sum256(write.Data)
		write.Key = edgePrefix(e.need.name()) + hex.EncodeToString(sum[:12])
	}
	if e.parent != nil {
		write.If, write.Seq = shareKey(e.need), e.parent.seq
	}
	return write
}
