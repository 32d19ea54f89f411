package ratchet

import (
	"fmt"
	"reflect"

	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/lossless"
	"github.com/ratchet/ratchet/internal/retry"
)

// Child says which parent a record belongs to, and what that parent's Build may read of it.
// Keep S small: it is stored as JSON, and a revision whose share takes over 64 KiB is malformed.
type Child[T, S any] struct {
	// Parent returns the parent's ID, or "" for none.
	Parent func(record T) string
	// Share picks what the parent reads. When that changes, the parent is built again.
	// It may be nil if S is T, to share the whole record, or struct{}, to share nothing.
	Share func(record T) S
}

// Children is a synced type whose records their parents can count, sum or embed.
type Children[S any] struct{ kind *entity.Kind }

// SyncChildren is [Sync] for a type that its parents read. It needs no Build. A child counts from its newest
// revision that decodes until it is deleted, whether or not it is live itself, so its own Build may need its parent.
func SyncChildren[T, S any](e *Engine, declared Entity[T], child Child[T, S]) *Children[S] {
	kind := declared.kind(e, nil)
	kind.Child = child.erased(e, declared.Name)
	declare(e, kind)
	return &Children[S]{kind}
}

// SyncParentAndChildren is [SyncParent] and [SyncChildren] for a type that is both, such as the categories of a tree.
func SyncParentAndChildren[T any, P comparable, C any](e *Engine, declared Entity[T], share Share[T, P], child Child[T, C]) (*Parent[P], *Children[C]) {
	parent := SyncParent(e, declared, share)
	parent.kind.Child = child.erased(e, declared.Name)
	return parent, &Children[C]{parent.kind}
}

// Get returns what the children share whose parent is b.ID(), in the byte order of their IDs. The record is built
// again when one is added, changed, moved or deleted. Build may sort or cut the slice, but must not change the
// slices or maps in its elements. Return any error from Build.
//
// A record with over 200,000 children of one type, or over 24 MiB of their IDs and shares, is a dead letter until it has less.
func (c *Children[S]) Get(b *Builder) ([]S, error) {
	members, err := entity.BuilderOf(b).Children(c.kind)
	shares := make([]S, len(members))
	for i, m := range members {
		shares[i], _ = m.Share.(S) // a nil interface has no type
	}
	return shares, err
}

// IDs returns the IDs of the children that Get does, in the same order.
func (c *Children[S]) IDs(b *Builder) ([]string, error) {
	members, err := entity.BuilderOf(b).Children(c.kind)
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	return ids, err
}

func (c Child[T, S]) erased(e *Engine, name string) *entity.Child {
	if c.Share == nil {
		c.Share, _ = any(func(record T) T { return record }).(func(T) S)
	}
	if c.Share == nil {
		c.Share, _ = any(func(T) struct{} { return struct{}{} }).(func(T) S)
	}
	switch err := lossless.Check(reflect.TypeFor[S]()); {
	case c.Parent == nil:
		core.Of(e).Reject("entity %s needs a Child.Parent, to say whose child a record is", name)
	case c.Share == nil:
		core.Of(e).Reject("entity %s needs a Child.Share, since what it shares is neither the record nor struct{}", name)
	case err != nil:
		core.Of(e).Reject("the share of entity %s: %w", name, err)
	}
	return &entity.Child{Place: c.place, Decode: func(stored []byte) (any, error) {
		var shared S
		if unmarshalSafely(stored, &shared) != nil {
			return nil, fmt.Errorf("the stored share of a %s is not a %T yet: the audit stores it anew", name, shared)
		}
		return shared, nil
	}}
}

func (c Child[T, S]) place(decoded entity.Record) (parent, share string, err error) {
	defer retry.Recover(&err)
	value := decoded.(*record[T]).value //nolint:forcetypeassert // the kind decodes nothing else
	if parent = c.Parent(value); parent == "" {
		return "", "", nil
	}
	share, err = encodeShare(func() S { return c.Share(value) })
	return parent, share, err
}
