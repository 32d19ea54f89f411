package entity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
)

// What one record may read of one type of children. Bytes are those of their IDs and shares.
const (
	maxChildren      = 200_000
	maxChildrenBytes = 24 << 20
)

// Member is one child, as its parent sees it.
type Member struct {
	ID string
	// Share is what Child.Decode returned.
	Share any
	hash  uint64
	bytes int
}

// brood is the children of one type that name one parent. It does not change once it is finished.
type brood struct {
	kind *Kind
	// byToken is what has been added so far, and members the same, sorted, once it is finished.
	byToken map[string]Member
	members []Member
	bytes   int
	hash    uint64
	// err is why a build cannot use it.
	err error
}

func newBrood(kind *Kind) *brood { return &brood{kind: kind, byToken: map[string]Member{}} }

// errTooMany ends the reading of a brood that is past a limit.
var errTooMany = errors.New("too many children")

func (b *brood) addEntries(entries []store.Entry) error {
	for _, stored := range entries {
		entry := parseChild(stored)
		if err := b.add(stored.Key[strings.LastIndexByte(stored.Key, '.')+1:], entry.ID, entry.Share); err != nil {
			return err
		}
	}
	return nil
}

// add replaces the child whose ID has that token. A nil share says that it has left.
func (b *brood) add(token, id string, share []byte) error {
	b.bytes -= b.byToken[token].bytes
	if share == nil {
		delete(b.byToken, token)
		return nil
	}
	token = strings.Clone(token) // or it would keep the whole key
	if id == token {
		id = token
	}
	m := Member{ID: id, hash: xxhash.Sum64String(id)*31 + xxhash.Sum64(share), bytes: len(id) + len(share)}
	var err error
	if m.Share, err = b.kind.Child.Decode(share); err != nil {
		b.err = err
	}
	b.byToken[token] = m
	b.bytes += m.bytes
	switch {
	case len(b.byToken) > maxChildren:
		b.err = retry.Permanent(fmt.Errorf("it has more than %d children of type %s: keep their totals in the source", maxChildren, b.kind.Name))
	case b.bytes > maxChildrenBytes:
		b.err = retry.Permanent(fmt.Errorf("its children of type %s share more than %d MiB as JSON: share less of each", b.kind.Name, maxChildrenBytes>>20))
	default:
		return nil
	}
	b.byToken, b.bytes = nil, 0
	return errTooMany
}

// memory is about what the brood takes.
func (b *brood) memory() int { return b.bytes + 100*(len(b.byToken)+len(b.members)) }

func (b *brood) finish() *brood {
	b.members, b.hash = make([]Member, 0, len(b.byToken)), xxhash.Sum64String(b.kind.Name)
	for _, m := range b.byToken {
		b.members = append(b.members, m)
	}
	b.byToken = nil
	slices.SortFunc(b.members, func(x, y Member) int { return strings.Compare(x.ID, y.ID) })
	for _, m := range b.members {
		b.hash = b.hash*31 + m.hash
	}
	return b
}

// Children returns the records of a kind that name this one as their parent, by ID. The caller must not change them.
func (b *Builder) Children(kind *Kind) ([]Member, error) {
	if b.syncer.Kind(kind.Name) != kind {
		return nil, b.Fail(retry.Permanent(errors.New("the children that Build reads are of another engine")))
	}
	found, err := b.world.children(kind, b.id)
	if err == nil {
		err = found.err
	}
	if err != nil {
		return nil, b.Fail(err)
	}
	b.inputs.Answers, b.readChildren = b.inputs.Answers*31+found.hash, true
	return found.members, nil
}

// unreadChildrenError says which children a plan waits for.
type unreadChildrenError struct{ kind *Kind }

func (unreadChildrenError) Error() string { return "its children have not been read yet" }
func (unreadChildrenError) Unwrap() error { return errUnread }

// children implements world.
func (d *draft) children(kind *Kind, _ string) (*brood, error) {
	if found := d.family.brood(kind); found != nil {
		return found, nil
	}
	return nil, unreadChildrenError{kind}
}

func (nowhere) children(*Kind, string) (*brood, error) { return nil, errUnread }

func (o *Offline) children(kind *Kind, parent string) (*brood, error) {
	found := newBrood(kind)
	for key, value := range o.Source {
		id, isOfKind := strings.CutPrefix(key, kind.Prefix)
		if !isOfKind {
			continue
		}
		record, err := (&revision{data: value}).decode(kind)
		if err != nil {
			continue
		}
		if m, err := placeOf(kind, record); err == nil && m.Parent == parent && found.add(id, id, []byte(m.Value)) != nil {
			break
		}
	}
	return found.finish(), nil
}

// want is a work whose plan needs its children of one type.
type want struct {
	work     *work
	children *Kind
}

func (w want) prefix() string { return childrenOf(w.children, w.work.id) }

// parentsPerRead is how many parents' children are asked for at once. A multi-get has at most 1,024 results.
const parentsPerRead = 128

// readChildren reads what the works want, as far as there is memory for it. Those that it leaves out want it again,
// or are paused.
func (p *planner) readChildren(ctx context.Context, wants []want) error {
	if len(wants) == 0 {
		return nil
	}
	if p.budget.children.Load() >= maxLoaded {
		later := moment()
		for _, want := range wants {
			p.budget.releaseChildren(want.work) // or works that each hold a part could wait for one another
			want.work.phase, want.work.pausedOn = paused, later
		}
		return nil
	}
	if !p.dry {
		if err := p.enlist(ctx, wants); err != nil {
			return err
		}
	}
	for step := range slices.Chunk(wants, parentsPerRead) {
		var prefixes []string
		for _, want := range step {
			if !p.crowds.rests.Contains(want.work.key) {
				prefixes = append(prefixes, want.prefix())
			}
		}
		groups, err := p.env.State.Groups(ctx, prefixes)
		if err != nil {
			return err
		}
		for _, want := range step {
			p.takeChildren(want, groups)
		}
		if p.budget.children.Load() >= maxLoaded {
			break
		}
	}
	return nil
}

func (p *planner) takeChildren(want want, groups map[string][]store.Entry) {
	w := want.work
	if w.family == nil {
		w.family = &family{}
	}
	entries, whole := groups[want.prefix()]
	if !whole {
		w.phase, w.pausedOn = paused, p.gather(want)
		return
	}
	found := newBrood(want.children)
	_ = found.addEntries(entries) // the brood keeps the reason
	w.family.add(found.finish())
	w.family.counted += found.memory()
	p.budget.children.Add(int64(found.memory()))
}
