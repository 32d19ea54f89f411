package entity

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
)

// edge is one write that ties children to a need, so that they are built again when it changes.
type edge struct {
	need reconcile.Need
	// parent is what the children were built from, and standing what they knew of it.
	parent   *parent
	standing standing
	children []*work
	// keys are those of the children that have no edge yet.
	keys []string
}

// edgesFor returns an edge for each need of the works. Those of a blind round list one child each,
// so that a wrong guess overwrites the edge which the child has, and does not add one.
func edgesFor(works []*work, blind bool) []*edge {
	var edges []*edge
	byNeed := map[reconcile.Need]*edge{}
	for _, w := range works {
		if blind {
			clear(byNeed)
		}
		w.missing = nil
		for _, n := range w.Next.Needs {
			links, target := w.links(n), n.Target()
			at := slices.IndexFunc(w.parents, func(p *parent) bool { return p.need == target })
			if !links && at < 0 {
				continue
			}
			e := byNeed[target]
			if e == nil {
				e = &edge{need: target}
				byNeed[target], edges = e, append(edges, e)
			}
			e.children = append(e.children, w)
			if at >= 0 {
				e.parent, e.standing = w.parents[at], w.parents[at].standing
			}
			if links && (len(e.keys) == 0 || e.keys[len(e.keys)-1] != w.key) {
				e.keys = append(e.keys, w.key)
			}
			if n.Lookup && links {
				w.missing = append(w.missing, target)
			}
		}
	}
	return edges
}

// links reports whether the work has to store an edge to n.
func (w *work) links(n reconcile.Need) bool {
	switch {
	case n.Never:
		return false
	case w.prior.Interrupted, len(w.asked.unlinked) > 0 && slices.Contains(w.asked.unlinked, NeedName(n)):
		return true
	case n.Lookup && w.asked.requeue:
		return true
	}
	return !n.Earlier && !w.prior.Follows(n)
}

func (e *edge) write() store.Write {
	name := NeedName(e.need)
	write := store.Write{Key: CheckPrefix + name} // with no edge to store, only the condition matters
	if len(e.keys) > 0 {
		write.Data = store.Encode(e.keys)
		sum := sha256.Sum256(write.Data)
		write.Key = edgesOf(name) + hex.EncodeToString(sum[:12])
	}
	if e.parent != nil {
		write.If, write.Seq = shareKey(e.need), e.parent.seq
	}
	return write
}

// lookAgain is the second look for a server that may have ignored an edge's condition. It reads the shares
// now that the edges are stored, and zeroes the sequence of each edge whose parent has changed.
func (b *batch) lookAgain(ctx context.Context, edges []*edge, seqs []uint64) error {
	var keys []string
	position := map[reconcile.Need]int{}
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
