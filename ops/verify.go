package ops

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/ratchet/ratchet/internal/entity"
)

// maxRemembered bounds each of a verification's two sets of keys. Past it, the
// search for strays is slower and may report one twice.
const maxRemembered = 1 << 21

// VerifyOptions say what to compare, and what to do about drift.
type VerifyOptions struct {
	// Stores are compared as well as those from [AddStore], and in place of one for the same sink.
	Stores []Store
	// Types are entity names; none means all.
	Types []string
	// Repair has the service send each drifted record again.
	Repair bool
	// Confirm is asked before repairs that take something away: a stray object,
	// or a part of a stale one. It is asked at the end, and after every 100,000
	// such records. If it is nil, nothing is taken away.
	Confirm func(records uint64) bool
	// Found is told of each drift as it is found, and can stop the verification.
	Found    func(Drift) error
	Progress func(Progress)
}

// DriftKind is how a store differs from what it should hold.
type DriftKind string

// The kinds of drift.
const (
	Missing DriftKind = "missing" // it should be there
	Stale   DriftKind = "stale"   // it is there with other contents
	Stray   DriftKind = "stray"   // it should be gone
)

// A Drift is one object that one store has wrong.
type Drift struct {
	Kind   DriftKind `json:"kind"`
	Sink   string    `json:"sink"`
	Object Object    `json:"object"`
	Key    string    `json:"key"`
	// Fields names what differs in a stale object, and Reason says why a stray one should be gone.
	Fields []string `json:"fields,omitempty"`
	Reason string   `json:"reason,omitempty"`
	// Removes says that its repair takes something away.
	Removes bool `json:"removes,omitempty"`
}

// A Report sums a verification up.
type Report struct {
	// Checked counts the source's keys. Among them are those that were not
	// compared: InFlight, Malformed with no good revision left to compare with,
	// and Failed to build, as when a lookup is down. Problem is the first such failure.
	Checked   uint64 `json:"checked"`
	InFlight  uint64 `json:"in_flight"`
	Malformed uint64 `json:"malformed"`
	Failed    uint64 `json:"failed"`
	Problem   string `json:"problem,omitempty"`
	// These count drifts, of which a record has at most one for each store.
	Missing uint64 `json:"missing"`
	Stale   uint64 `json:"stale"`
	Stray   uint64 `json:"stray"`
	// These count records: those queued for repair, and those whose repair was not confirmed.
	Queued   uint64 `json:"queued"`
	Declined uint64 `json:"declined"`
}

// Drifts returns the number of drifts of all kinds.
func (r Report) Drifts() uint64 { return r.Missing + r.Stale + r.Stray }

// verification is one run of Verify.
type verification struct {
	VerifyOptions
	api     *API
	syncer  *entity.Syncer
	horizon horizon
	report  Report
	// suspects differed at a first look, and are in the order of that look.
	suspects []suspect
	// removals wait for Confirm, and latest are the last records queued for repair.
	removals, latest []suspect
}

// Verify builds every record of the source as the service would, compares the
// result with the stores, and then looks in the stores for objects that the
// source lacks. A difference counts only if a second look, two seconds later,
// finds it again with the record unchanged and not in flight.
//
// It streams, and writes nothing unless options.Repair is set. The report is
// valid as far as it got, even with an error.
func (a *API) Verify(ctx context.Context, options VerifyOptions) (Report, error) {
	syncer, err := a.syncer(ctx, options.Types)
	if err != nil {
		return Report{}, err
	}
	if options.Stores, err = a.storesFor(options.Stores); err != nil {
		return Report{}, err
	}
	v := &verification{VerifyOptions: options, api: a, syncer: syncer}
	err = v.run(ctx)
	return v.report, err
}

func (v *verification) run(ctx context.Context) (err error) {
	if v.horizon, err = v.api.horizon(ctx, v.syncer); err != nil {
		return err
	}
	seed := maphash.MakeSeed()
	var inSource []uint64
	if err := scan(ctx, v.syncer, v.Types, "Comparing", v.Progress, func(keys []string) error {
		for _, key := range keys[:min(len(keys), maxRemembered-len(inSource))] {
			inSource = append(inSource, maphash.String(seed, key))
		}
		v.report.Checked += uint64(len(keys))
		return v.firstLook(ctx, keys, true)
	}); err != nil {
		return err
	}
	slices.Sort(inSource)

	others := map[uint64]struct{}{}
	isNew := func(key string) bool {
		hash := maphash.String(seed, key)
		_, scanned := slices.BinarySearch(inSource, hash)
		if _, seen := others[hash]; scanned || seen {
			return false
		}
		if len(others) < maxRemembered/2 {
			others[hash] = struct{}{}
		}
		return true
	}
	for _, store := range v.Stores {
		if err := v.findStrays(ctx, store, isNew); err != nil {
			return err
		}
	}
	if err := v.secondLook(ctx, 0); err != nil {
		return err
	}
	if err := v.repairRemovals(ctx); err != nil {
		return err
	}
	return v.awaitRepairs(ctx)
}

func (v *verification) findStrays(ctx context.Context, store Store, isNew func(key string) bool) error {
	now := Progress{Phase: "Listing " + store.Sink()}
	return store.List(ctx, kindNames(v.syncer, v.Types), func(objects []Object) error {
		var keys []string
		for _, object := range objects {
			if kind := v.syncer.Kind(object.Type); kind != nil && isNew(kind.Prefix+object.ID) {
				keys = append(keys, kind.Prefix+object.ID)
			}
		}
		now.Done += uint64(len(objects))
		now.report(v.Progress)
		for page := range slices.Chunk(distinct(keys), pageSize) {
			if err := v.firstLook(ctx, page, false); err != nil {
				return err
			}
		}
		return nil
	})
}
