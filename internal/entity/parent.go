package entity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	json "github.com/goccy/go-json"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// parentsAtOnce is how many parents are asked of the source at once. Each may be as large as max_payload.
const parentsAtOnce = 32

// standing is how a stored share compares with the source.
type standing int

const (
	unchecked standing = iota
	current
	// behind says that the source has a change which the share does not show yet.
	behind
	// lost says that the share is live, and that the source lacks the key.
	lost
)

type storedShare struct {
	reconcile.Share
	seq uint64
}

// parent is what one round knows of a parent. The planner's mutex guards it while user code runs.
type parent struct {
	need reconcile.Need
	kind *Kind
	storedShare
	read bool
	// planning is set while a batch of this process may be about to change the share.
	planning <-chan struct{}
	standing standing
}

func (p *parent) sourceKey() string { return p.kind.Prefix + p.need.ID }

// Dependence is how a child depends on its parent.
type Dependence struct {
	// OnShare says that it is built again when the share changes, and Optional that it is live without the parent.
	OnShare, Optional bool
}

// Parent returns the share of a live parent, and notes that the record needs it.
func (b *Builder) Parent(kind *Kind, id string, how Dependence) (share string, live bool, _ error) {
	if !validID(id) {
		return "", false, b.Fail(retry.Permanent(fmt.Errorf("the ID of its %s must be a valid KV key of at most %d bytes", kind.Name, maxID)))
	}
	need := reconcile.Need{Kind: kind.Name, ID: id, Optional: how.Optional, Missing: true, Cycle: kind == b.kind && id == b.id}
	if need.Cycle {
		return "", false, b.lacks(need)
	}
	if b.kind.Sharing != nil {
		b.ancestors = append(b.ancestors, hashOf(kind, id))
	}
	p, err := b.world.parent(kind, id)
	if err != nil {
		return "", false, b.Fail(err)
	}
	b.parents = append(b.parents, p)
	if b.kind.Sharing != nil {
		b.ancestors = append(b.ancestors, p.Ancestors...)
		_, need.Cycle = slices.BinarySearch(p.Ancestors, b.hash())
	}
	switch {
	case need.Cycle, !p.Live:
		return "", false, b.lacks(need)
	case b.kind.Sharing != nil && len(p.Ancestors) >= reconcile.MaxAncestors:
		return "", false, b.Fail(retry.Permanent(fmt.Errorf("it has more than %d ancestors", reconcile.MaxAncestors)))
	case p.standing == lost:
		return "", false, b.Fail(&blockedError{
			cause: reconcile.Cause{Kind: reconcile.ParentLost, Name: kind.Name, ID: id}, tried: true,
			err: fmt.Errorf("the source has lost its %s without a delete", kind.Name),
		})
	}
	need.Missing = false
	if how.OnShare {
		need.Value = p.Value
	}
	b.need(need)
	return p.Value, true, nil
}

func hashOf(kind *Kind, id string) uint64 { return xxhash.Sum64String(kind.Name + ":" + id) }
func (b *Builder) hash() uint64           { return hashOf(b.kind, b.id) }

// parent implements world. It may return a cached share that is out of date: every claim is checked against the stored one.
func (d *draft) parent(kind *Kind, id string) (*parent, error) {
	p, n := d.planner, reconcile.Need{Kind: kind.Name, ID: id}
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.parents[n]
	if found == nil {
		found = &parent{need: n, kind: kind}
		if planning, ok := p.planning.Load(found.sourceKey()); ok {
			found.planning, _ = planning.(chan struct{})
		}
		if !p.dry {
			found.storedShare, found.read = p.shares.Get(shareKey(n))
		}
		p.parents[n] = found
	}
	if d.impatient {
		found.planning = nil
	}
	switch {
	case found.planning != nil:
		return nil, pauseError{found.planning}
	case !found.read:
		return nil, errUnread
	case found.standing != behind:
		return found, nil
	case d.isParent() && (d.impatient || d.asked.postponed > 2):
		// The other may in turn be waiting for this one. Storing a share of our own ends that.
		return nil, &blockedError{
			cause: reconcile.Cause{Kind: reconcile.ParentBehind, Name: kind.Name, ID: id}, tried: true,
			err: errors.New("its parent has yet to be synced"),
		}
	}
	return nil, behindError{found.sourceKey()}
}

// readParents reads the parents that are not cached, and checks them against the source.
func (p *planner) readParents(ctx context.Context) error {
	var unread []*parent
	var keys []string
	p.mu.Lock()
	for _, parent := range p.parents {
		if !parent.read && parent.planning == nil {
			unread, keys = append(unread, parent), append(keys, shareKey(parent.need))
		}
	}
	p.mu.Unlock()
	entries, err := p.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	for i, parent := range unread {
		parent.storedShare = storedShare{seq: entries[i].Seq}
		if parent.seq != 0 && json.Unmarshal(entries[i].Data, &parent.Share) != nil {
			parent.Share = reconcile.Share{} // it shows no revision, and so is behind
		}
	}
	if err := p.checkParents(ctx, unread); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, parent := range unread {
		parent.read = true
		if parent.standing == current {
			p.shares.Add(shareKey(parent.need), parent.storedShare)
		}
	}
	return nil
}

// checkParents compares shares with the source, so that no child is built from a parent that has since
// changed: one still in the backlog, on another instance, or consumed by the program that we took over from.
func (p *planner) checkParents(ctx context.Context, parents []*parent) error {
	var group errgroup.Group
	group.SetLimit(2)
	for step := range slices.Chunk(parents, parentsAtOnce) {
		group.Go(func() error {
			keys := make([]string, len(step))
			for i, parent := range step {
				keys[i] = parent.sourceKey()
			}
			entries, err := p.source.GetFresh(ctx, keys...)
			if err != nil {
				return err
			}
			standings := guarded(ctx, len(step), batchPatience, func(_ context.Context, i int) *standing {
				return new(step[i].compare(entries[i]))
			}, func(int) func() { return nil })
			p.mu.Lock()
			defer p.mu.Unlock()
			for i, parent := range step {
				parent.standing = *cmp.Or(standings[i], new(behind))
			}
			return nil
		})
	}
	return group.Wait()
}

func (p *parent) compare(source store.Entry) standing {
	switch {
	case source.Seq == 0 && p.Live:
		return lost
	case source.Seq == 0, revisionOf(source) == p.Of:
		return current
	case !p.Live:
		return behind
	}
	record, err := fromEntry(source).decode(p.kind)
	if err != nil {
		return behind
	}
	if shared, err := record.Shared(); err != nil || shared != p.Value {
		return behind
	}
	return current
}

func (s *Syncer) shareOf(record Record) (string, error) {
	shared, err := record.Shared()
	return shared, cmp.Or(err, s.checkShare(shared))
}

// checkShare refuses a share that the parent's state, which holds it twice, has no room for.
func (s *Syncer) checkShare(shared string) error {
	limit := int(s.payload.Load()) / 3
	if limit > 0 && 2*len(shared) > limit && len(store.Encode(shared)) > limit {
		return retry.Permanent(fmt.Errorf("what it shares takes more than %d bytes as JSON: share less of it", limit))
	}
	return nil
}

// putShares stores the shares of claimed parents. Each write is a compare-and-set only because
// a NATS 2.11 cluster does not order other writes against the conditional ones of children.
func (b *batch) putShares(ctx context.Context, works []*work) error {
	keys, seqs := make([]string, len(works)), make([]uint64, len(works))
	for i, w := range works {
		keys[i], w.shareTouched = shareKey(w.asNeed()), true
		cached, _ := b.shares.Peek(keys[i])
		seqs[i] = cached.seq
	}
	for len(works) > 0 {
		// Checked after the sequences were read, so that no share replaces that of an instance which took over.
		if !b.Ticket.Held() {
			return queue.ErrLapsed
		}
		writes := make([]store.Write, len(works))
		for i, w := range works {
			writes[i] = store.Write{Key: keys[i], Data: store.Encode(w.Next.Share), If: keys[i], Seq: seqs[i]}
		}
		stored, err := b.env.State.Put(ctx, writes...)
		if err != nil {
			return err
		}
		tried := works
		works, keys, seqs = nil, nil, nil
		for i, w := range tried {
			w.shareSeq = stored[i]
			if w.shareSeq != 0 {
				b.shares.Add(writes[i].Key, storedShare{*w.Next.Share, w.shareSeq})
			} else {
				works, keys = append(works, w), append(keys, writes[i].Key)
			}
		}
		entries, err := b.env.State.GetFresh(ctx, keys...)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			seqs = append(seqs, entry.Seq)
		}
	}
	return nil
}
