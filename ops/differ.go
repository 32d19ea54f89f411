package ops

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/entity"
)

// A reading is what one store is asked about a page of records.
type reading struct {
	store Store
	// records are indexes into the page, and held has the store's answer for each.
	records []int
	objects []Object
	held    [][]Fact
}

func (r *reading) read(ctx context.Context) (err error) {
	if len(r.objects) == 0 {
		return nil
	}
	r.held, err = r.store.Read(ctx, r.objects)
	if err == nil && len(r.held) != len(r.objects) {
		return fmt.Errorf("the store of %s read %d of %d objects", r.store.Sink(), len(r.held), len(r.objects))
	}
	return err
}

// drifts returns those of each record in the page.
func (v *verification) drifts(ctx context.Context, page []entity.Inspection) ([][]Drift, error) {
	readings := make([]*reading, len(v.Stores))
	group, reads := errgroup.WithContext(ctx)
	for s, store := range v.Stores {
		r := &reading{store: store}
		for i, in := range page {
			if v.asks(store, in) {
				r.records, r.objects = append(r.records, i), append(r.objects, Object{in.Kind, in.ID})
			}
		}
		readings[s] = r
		group.Go(func() error { return r.read(reads) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	drifts := make([][]Drift, len(page))
	for _, r := range readings {
		for n, i := range r.records {
			in := page[i]
			want, err := expected(r.store, in)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", in.Key, err)
			}
			if drift, ok := driftOf(in, want, r.held[n]); ok {
				drift.Sink, drift.Object, drift.Key = r.store.Sink(), r.objects[n], in.Key
				drift.Manual = !v.repairReaches(r.store, in)
				drifts[i] = append(drifts[i], drift)
			}
		}
	}
	return drifts, nil
}

// asks reports whether a store is to be read for a record. One that a record sends nothing may
// hold something else under the same ID, so it is read only for what it lists as that record.
func (v *verification) asks(store Store, in entity.Inspection) bool {
	sends := sendsTo(store, in) || v.removeSendsTo(store, in)
	if v.listing == nil {
		v.covered.note(store, in, sends)
		return sends
	}
	comparedBefore := sends && in.Revision != 0
	return store.Sink() == v.listing.Sink() && !comparedBefore
}

// repairReaches reports whether a repair of the record sends the store's sink anything.
func (v *verification) repairReaches(store Store, in entity.Inspection) bool {
	switch {
	case !utf8.ValidString(in.ID): // a request is stored as JSON, which would change it
		return false
	case v.syncer.RemovesUnasked(store.Sink()):
		return true
	case in.Should == entity.ShouldBeLive:
		return sendsTo(store, in)
	}
	return v.removeSendsTo(store, in)
}

func sendsTo(store Store, in entity.Inspection) bool {
	return slices.ContainsFunc(in.Messages, func(m entity.Addressed) bool { return m.Sink == store.Sink() })
}

func (v *verification) removeSendsTo(store Store, in entity.Inspection) bool {
	return v.syncer.RemoveSends(v.syncer.Kind(in.Kind), in.ID, store.Sink())
}

func expected(store Store, in entity.Inspection) ([]Fact, error) {
	var messages []ratchet.Message
	for _, m := range in.Messages {
		if m.Sink == store.Sink() {
			messages = append(messages, ratchet.Message(m.Message))
		}
	}
	if len(messages) == 0 {
		return nil, nil
	}
	return store.Expect(messages)
}

func driftOf(in entity.Inspection, want, held []Fact) (Drift, bool) {
	fields, surplus := compare(want, held)
	switch {
	case len(fields) == 0:
		return Drift{}, false
	case len(held) == 0:
		return Drift{Kind: Missing}, true
	case in.Should == entity.ShouldBeLive:
		return Drift{Kind: Stale, Fields: fields, Removes: surplus}, true
	}
	reason := "it is deleted in the source"
	if in.Revision == 0 {
		reason = "the source has no such key"
	} else if in.Waits.Name != "" {
		reason = "it waits for " + in.Waits.Name + ":" + in.Waits.ID
	}
	return Drift{Kind: Stray, Reason: reason, Removes: true}, true
}
