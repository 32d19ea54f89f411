package ratchet

import (
	"encoding/json"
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
	// Revokes says whether a child that was built from old must not stay under now. It decides only for a child
	// that cannot be built again, because the source no longer has a good revision of it: that child is removed.
	// When old is unknown it is the zero value. The default is true for any change.
	Revokes func(old, now S) bool
}

// Parent is a synced type that others can need.
type Parent[S comparable] struct {
	kind *entity.Kind
	// values spares each child the decoding of its parent's share.
	values *lru.Cache[string, S]
}

// SyncParent is [Sync] for a type that other records need. A child is live only while its parent is: it waits
// for a parent that has not arrived, is removed with it, and comes back with it.
func SyncParent[T any, S comparable](e *Engine, declared Entity[T], share Share[T, S]) *Parent[S] {
	if err := lossless.Check(reflect.TypeFor[S]()); err != nil {
		core.Of(e).Reject("the share of entity %s: %w", declared.Name, err)
	}
	values, _ := lru.New[string, S](1024) // fails only for a size below 1
	p := &Parent[S]{values: values}
	p.kind = declared.kind(e, func(record T) (string, error) {
		return p.encode(func() (shared S) {
			if share.From != nil {
				shared = share.From(record)
			}
			return shared
		})
	})
	p.kind.Sharing = &entity.Sharing{
		Malformed: func(last string, value []byte) (string, error) {
			return p.encode(func() S {
				shared, _ := p.decode(last) // zero if S has changed shape since
				if share.Malformed != nil {
					shared = share.Malformed(shared, value)
				}
				return shared
			})
		},
		Revokes: func(old, now string) bool {
			before, oldErr := p.decode(old)
			after, nowErr := p.decode(now)
			return share.Revokes == nil || oldErr != nil || nowErr != nil || share.Revokes(before, after)
		},
	}
	entity.Of(core.Of(e)).Add(p.kind)
	return p
}

// Get returns what the parent with that ID shares. If it returns an error, return that from Build:
// the record then waits until the parent is live.
func (p *Parent[S]) Get(b *Builder, id string) (shared S, err error) {
	stored, err := (*entity.Builder)(b).Parent(p.kind, id, true)
	if err != nil {
		return shared, err
	}
	return p.decode(stored)
}

// Require is Get for a child that needs only that its parent is live. It is not sent again when the share changes.
func (p *Parent[S]) Require(b *Builder, id string) error {
	_, err := (*entity.Builder)(b).Parent(p.kind, id, false)
	return err
}

func (p *Parent[S]) encode(pick func() S) (_ string, err error) {
	defer retry.Recover(&err)
	shared := pick()
	data, err := json.Marshal(shared)
	if err != nil {
		return "", Permanent(fmt.Errorf("its share, a %T, cannot be stored as JSON", shared))
	}
	return string(data), nil
}

func (p *Parent[S]) decode(stored string) (shared S, err error) {
	shared, ok := p.values.Get(stored)
	if ok || stored == "" {
		return shared, nil
	}
	if err := json.Unmarshal([]byte(stored), &shared); err != nil {
		return shared, fmt.Errorf("the stored share of a %s is not a %T: resync that type", p.kind.Name, shared)
	}
	p.values.Add(stored, shared)
	return shared, nil
}
