package ratchet

import (
	"fmt"
	"reflect"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// Share says what the children of a parent may depend on. Keep S small: it is stored,
// as JSON, with the parent and with each child, so Run refuses one with unexported fields.
type Share[T any, S comparable] struct {
	// From picks it out of a record. When it changes, the children that Get it are built again.
	// With nil, nothing is shared but that the parent is live.
	From func(record T) S
	// Malformed returns what is shared while the newest revision is malformed, given what the
	// last good one shares. The default is last. Use it to fail closed.
	Malformed func(last S, value []byte) S
	// Revokes says whether a child that was built from old must not stay under now. Such a child goes ahead
	// of its sinks' backlogs. If it cannot be built now, because a lookup is down or it has no good revision, it is
	// removed until it can. When old is unknown it is the zero value. The default is true for any change, as is a panic.
	Revokes func(old, now S) bool
}

// ShareAll is the Share of a parent whose children may depend on the whole record.
func ShareAll[T comparable]() Share[T, T] {
	return Share[T, T]{From: func(record T) T { return record }}
}

// Parent is a synced type that others can need.
type Parent[S comparable] struct {
	kind *entity.Kind
	// values spares each child the decoding of its parent's share.
	values *lru.Cache[string, S]
}

// SyncParent is [Sync] for a type that other records need. A child is live only while its parent is: it waits
// for a parent that has not arrived, is removed with it, and comes back with it. Records whose parents form a
// cycle all wait. A parent may have up to 1,000 ancestors.
func SyncParent[T any, S comparable](e *Engine, declared Entity[T], share Share[T, S]) *Parent[S] {
	if err := lossless.Check(reflect.TypeFor[S]()); err != nil {
		core.Of(e).Reject("the share of entity %s: %w", declared.Name, err)
	}
	values, _ := lru.New[string, S](1024) // fails only for a size below 1
	p := &Parent[S]{values: values}
	p.kind = declared.kind(e, func(record T) (string, error) {
		return encodeShare(func() (shared S) {
			if share.From != nil {
				shared = share.From(record)
			}
			return shared
		})
	})
	p.kind.Sharing = &entity.Sharing{
		Malformed: func(last string, value []byte) (string, error) {
			return encodeShare(func() S {
				shared, _ := p.decode(last) // zero if S has changed shape since
				if share.Malformed != nil {
					shared = share.Malformed(shared, value)
				}
				return shared
			})
		},
		Revokes: func(old, now string) (revokes bool) {
			defer func() { revokes = recover() != nil || revokes }()
			before, oldErr := p.decode(old)
			after, nowErr := p.decode(now)
			return share.Revokes == nil || oldErr != nil || nowErr != nil || share.Revokes(before, after)
		},
	}
	declare(e, p.kind)
	return p
}

// Get returns what the parent with that ID shares. If it returns an error, return that from Build:
// the record then waits until the parent is live.
func (p *Parent[S]) Get(b *Builder, id string) (shared S, err error) {
	stored, _, err := entity.BuilderOf(b).Parent(p.kind, id, entity.Dependence{OnShare: true})
	if err != nil {
		return shared, err
	}
	return p.decode(stored)
}

// Optional is Get for a child that is live without its parent. It reports whether the parent is there, and the child is
// built again when it comes, changes or goes. An empty ID means none. Return any error from Build.
func (p *Parent[S]) Optional(b *Builder, id string) (shared S, found bool, err error) {
	if id == "" {
		return shared, false, nil
	}
	stored, found, err := entity.BuilderOf(b).Parent(p.kind, id, entity.Dependence{OnShare: true, Optional: true})
	if err != nil || !found {
		return shared, false, err
	}
	shared, err = p.decode(stored)
	return shared, err == nil, err
}

// Require is Get for a child that needs only that its parent is live. It is not sent again when the share changes.
func (p *Parent[S]) Require(b *Builder, id string) error {
	_, _, err := entity.BuilderOf(b).Parent(p.kind, id, entity.Dependence{})
	return err
}

func encodeShare[S any](pick func() S) (_ string, err error) {
	defer retry.Recover(&err)
	shared := pick()
	data, err := lossless.Marshal(shared)
	if err != nil {
		return "", Permanent(fmt.Errorf("its share, a %T, cannot be stored: %w", shared, err))
	}
	return string(data), nil
}

func (p *Parent[S]) decode(stored string) (shared S, err error) {
	shared, ok := p.values.Get(stored)
	if ok || stored == "" {
		return shared, nil
	}
	if err := unmarshalSafely([]byte(stored), &shared); err != nil {
		return shared, fmt.Errorf("the stored share of a %s is not a %T yet: the audit stores it anew", p.kind.Name, shared)
	}
	if len(stored) <= maxCachedShare {
		p.values.Add(stored, shared)
	}
	return shared, nil
}

const maxCachedShare = 4 << 10

func unmarshalSafely[S any](stored []byte, into *S) (err error) {
	defer retry.Recover(&err)
	return lossless.Unmarshal(stored, into)
}
