package entity

import (
	"context"
	"fmt"

	json "github.com/goccy/go-json"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// parent is what one round knows of a parent.
type parent struct {
	need need
	kind *Kind
	storedShare
	read bool
	// planning is set while a batch of this process may be about to change the share.
	planning <-chan struct{}
	// checked says that the share has been compared with the source, and behind that it differs.
	checked, behind bool
}

func (p *parent) sourceKey() string { return p.kind.Prefix + p.need.ID }

// Parent returns the share of a live parent, and notes that the record needs it.
func (b *Builder) Parent(kind *Kind, id string, dependsOnShare bool) (string, error) {
	if !validID(id) {
		return "", b.Fail(retry.Permanent(fmt.Errorf("the ID of its %s must be a valid KV key of at most %d bytes", kind.Name, maxID)))
	}
	p := b.planner.parent(kind, id)
	switch {
	case p.planning != nil:
		return "", b.Fail(blockedError{p.planning})
	case !p.read:
		return "", b.Fail(errUnread)
	case p.behind:
		return "", b.Fail(behindError{p.sourceKey()})
	}
	found := p.need
	if found.Missing = !p.Live; p.Live && dependsOnShare {
		found.Value = p.Value
	}
	if b.needs = append(b.needs, found); found.Missing {
		return "", b.Fail(errWaiting)
	}
	return p.Value, nil
}

// parent may return a cached share that is out of date. Every claim is checked against the stored one.
func (p *planner) parent(kind *Kind, id string) *parent {
	n := need{Kind: kind.Name, ID: id}
	found := p.parents[n]
	if found == nil {
		found = &parent{need: n, kind: kind}
		if planning, ok := p.planning.Load(found.sourceKey()); ok {
			found.planning, _ = planning.(chan struct{})
		}
		if !p.uncached {
			found.storedShare, found.read = p.shares.Get(shareKey(n))
		}
		p.parents[n] = found
	}
	return found
}

// readParents reads the parents that are not cached, and checks them against the source.
func (p *planner) readParents(ctx context.Context) error {
	var unread []*parent
	var keys []string
	for _, parent := range p.parents {
		if !parent.read && parent.planning == nil {
			unread, keys = append(unread, parent), append(keys, shareKey(parent.need))
		}
	}
	entries, err := p.env.State.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	for i, parent := range unread {
		parent.storedShare = storedShare{seq: entries[i].Seq}
		if parent.seq != 0 {
			if err := json.Unmarshal(entries[i].Data, &parent.share); err != nil {
				return err
			}
		}
		parent.read = true
	}
	if err := p.checkParents(ctx, unread); err != nil {
		return err
	}
	for _, parent := range unread {
		if !parent.behind {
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
	for start := 0; start < len(parents); start += loadStep {
		step := parents[start:min(start+loadStep, len(parents))]
		group.Go(func() error {
			keys := make([]string, len(step))
			for i, parent := range step {
				keys[i] = parent.sourceKey()
			}
			entries, err := p.source.GetFresh(ctx, keys...)
			if err != nil {
				return err
			}
			for i, parent := range step {
				parent.checked, parent.behind = true, !parent.shows(entries[i])
			}
			return nil
		})
	}
	return group.Wait()
}

func (p *parent) shows(source store.Entry) bool {
	if source.Seq == 0 || versionOf(source) == p.Of {
		return true
	}
	record, err := revisionOf(source).decode(p.kind)
	if err != nil || !p.Live {
		return false
	}
	shared, err := record.Shared()
	return err == nil && shared == p.Value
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
			writes[i] = store.Write{Key: keys[i], Data: store.Encode(w.next.Share), If: keys[i], Seq: seqs[i]}
		}
		stored, err := b.env.State.Put(ctx, writes...)
		if err != nil {
			return err
		}
		tried := works
		works, keys, seqs = nil, nil, nil
		for i, w := range tried {
			if w.shareSeq = stored[i]; w.shareSeq != 0 {
				b.shares.Add(writes[i].Key, storedShare{*w.next.Share, w.shareSeq})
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

func (w *work) asNeed() need { return need{Kind: w.kind.Name, ID: w.id} }
