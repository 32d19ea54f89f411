package ops

import (
	"context"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/ratchet/ratchet/internal/entity"
)

// maxRemembered bounds each of a verification's two sets of keys. Past it, the
// search for strays is slower and may report one twice.
const maxRemembered = 1 << 21

// coverage remembers what each store was asked while the source's keys were gone through.
type coverage struct {
	seed maphash.Seed
	// asked has a hash for each sink and key.
	asked []uint64
	// sends says, for each sink and type with a live record, whether any record sends it something.
	sends map[[2]string]bool
}

func newCoverage() coverage { return coverage{seed: maphash.MakeSeed(), sends: map[[2]string]bool{}} }

func (c *coverage) hash(store Store, key string) uint64 {
	return maphash.Comparable(c.seed, [2]string{store.Sink(), key})
}

func (c *coverage) note(store Store, in entity.Inspection, sends bool) {
	if pair := [2]string{store.Sink(), in.Kind}; sends || in.Should == entity.ShouldBeLive {
		c.sends[pair] = c.sends[pair] || sends
	}
	if sends && len(c.asked) < maxRemembered {
		c.asked = append(c.asked, c.hash(store, in.Key))
	}
}

// unseen returns a function that reports whether a key is new to the store's comparison, which it then no longer is.
func (c *coverage) unseen(store Store) func(key string) bool {
	slices.Sort(c.asked)
	listed := map[uint64]struct{}{}
	return func(key string) bool {
		hash := c.hash(store, key)
		_, asked := slices.BinarySearch(c.asked, hash)
		if _, seen := listed[hash]; asked || seen {
			return false
		}
		if len(listed) < maxRemembered/2 {
			listed[hash] = struct{}{}
		}
		return true
	}
}

// typesIn returns the chosen types, but for those that have shown that they send the store's sink nothing.
func (v *verification) typesIn(store Store) []string {
	return slices.DeleteFunc(slices.Clone(kindNames(v.syncer, v.Types)), func(kind string) bool {
		sends, known := v.covered.sends[[2]string{store.Sink(), kind}]
		return known && !sends && !v.syncer.RemovesUnasked(store.Sink())
	})
}

// findStrays compares those of a store's objects that it has not been asked about.
func (v *verification) findStrays(ctx context.Context, store Store) error {
	types := v.typesIn(store)
	if len(types) == 0 {
		return nil
	}
	v.listing = store
	unseen, now := v.covered.unseen(store), Progress{Phase: "Listing " + store.Sink()}
	if err := store.List(ctx, types, func(objects []Object) error {
		var keys []string
		for _, object := range objects {
			if key := v.keyOf(object); slices.Contains(types, object.Type) && unseen(key) {
				keys = append(keys, key)
			}
		}
		now.Done += uint64(len(objects))
		now.report(v.Progress)
		for page := range slices.Chunk(distinct(keys), pageSize) {
			if err := v.firstLook(ctx, page); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return v.secondLook(ctx, 0)
}

// findDuplicates needs no second look: nothing that the program sends can make or remove one.
func (v *verification) findDuplicates(ctx context.Context, store Store) error {
	finder, ok := store.(DuplicateFinder)
	types := v.typesIn(store)
	if !ok || len(types) == 0 {
		return nil
	}
	Progress{Phase: "Looking for duplicates in " + store.Sink()}.report(v.Progress)
	return finder.Duplicates(ctx, types, func(object Object, name string) error {
		return v.record(Drift{
			Kind: Duplicate, Sink: store.Sink(), Object: object, Key: v.keyOf(object),
			Reason: "it is stored as " + strconv.Quote(name), Manual: true,
		})
	})
}

func (v *verification) keyOf(object Object) string {
	if kind := v.syncer.Kind(object.Type); kind != nil {
		return kind.Prefix + object.ID
	}
	return ""
}
