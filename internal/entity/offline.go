package entity

import (
	"context"
	"errors"
	"fmt"

	"github.com/ratchet/ratchet/internal/flat"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/retry"
)

// Offline builds records with no server, from values that it is given.
type Offline struct {
	Syncer *Syncer
	// Source has the values of the keys.
	Source map[string][]byte
	// Answers stand in for lookups, by name and key. Any other key is asked of the lookup's function.
	Answers map[[2]string]string

	ctx context.Context //nolint:containedctx // set for one build
	// building lists the hashes of the records whose builds are under way.
	building map[uint64]bool
}

// Outcome is what a record amounts to.
type Outcome struct {
	// Messages are those of Build or, if it is not live, of Remove.
	Messages []Addressed
	Live     bool
	Waits    reconcile.Cause
	// Err is why it is malformed or cannot be built.
	Err error

	shared    string
	ancestors []uint64
}

// Build builds the record of a key, as created or as updated.
func (o *Offline) Build(ctx context.Context, key string, created bool) Outcome {
	kind, id := o.Syncer.Route(key)
	if kind == nil {
		return Outcome{Err: fmt.Errorf("no entity has the key %q", key)}
	}
	o.ctx, o.building = ctx, map[uint64]bool{}
	return o.build(kind, id, created)
}

func (o *Offline) build(kind *Kind, id string, created bool) (out Outcome) {
	b := &Builder{world: o, syncer: o.Syncer, kind: kind, id: id, created: created}
	o.building[b.hash()] = true
	defer delete(o.building, b.hash())
	value, found := o.Source[kind.Prefix+id]
	record, err := (&revision{data: value, deleted: !found}).decode(kind)
	if err == nil && kind.Child != nil {
		_, err = placeOf(kind, record)
	}
	if err == nil {
		err = b.build(o.ctx, record)
	}
	if err == nil && kind.Sharing != nil {
		out.shared, err = record.Shared()
	}
	out.Live, out.ancestors = err == nil, reconcile.Ancestry(b.hash(), b.ancestors)
	if deleted := errors.Is(err, flat.ErrDeleted); deleted || errors.Is(err, errWaiting) {
		out.Waits = (&reconcile.State{Needs: b.needs, Deleted: deleted}).Cause(nil)
		b = &Builder{world: o, syncer: o.Syncer, kind: kind, id: id, deleted: deleted}
		err = b.remove()
	}
	if err != nil {
		return Outcome{Err: err}
	}
	for _, send := range b.sends {
		for _, m := range send.messages {
			out.Messages = append(out.Messages, Addressed{send.sink.Name(), m})
		}
	}
	return out
}

func (o *Offline) parent(kind *Kind, id string) (*parent, error) {
	p := &parent{need: reconcile.Need{Kind: kind.Name, ID: id}, kind: kind, standing: current}
	if o.building[hashOf(kind, id)] { // a cycle, of which every record being built may be a part
		for hash := range o.building {
			p.Ancestors = append(p.Ancestors, hash)
		}
		p.Ancestors = reconcile.Ancestry(0, p.Ancestors)
		return p, nil
	}
	built := o.build(kind, id, false)
	if built.Err != nil && !retry.IsPermanent(built.Err) {
		return nil, built.Err
	}
	p.Share = reconcile.Share{Live: built.Live, Value: built.shared, Ancestors: built.ancestors}
	return p, nil
}

func (o *Offline) answer(l *Lookup, key string) (*answer, error) {
	if value, given := o.Answers[[2]string{l.name, key}]; given && value == "" {
		return &answer{hash: l.Hash(key), err: ErrNotFound}, nil
	} else if given {
		return &answer{hash: l.Hash(key), value: value}, nil
	}
	value, err := l.call(o.ctx, key)
	return &answer{hash: l.Hash(key), value: value, err: err}, nil
}
