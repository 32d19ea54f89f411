package ops

import (
	"context"

	"github.com/ratchet/ratchet/internal/entity"
)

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
	Missing   DriftKind = "missing"   // it should be there
	Stale     DriftKind = "stale"     // it is there with other contents
	Stray     DriftKind = "stray"     // it should be gone
	Duplicate DriftKind = "duplicate" // it is there a second time, under another name
)

// A Drift is one object that one store has wrong.
type Drift struct {
	Kind   DriftKind `json:"kind"`
	Sink   string    `json:"sink"`
	Object Object    `json:"object"`
	Key    string    `json:"key"`
	// Fields names what differs in a stale object, and Reason says why a stray one should be gone, or names a duplicate.
	Fields []string `json:"fields,omitempty"`
	Reason string   `json:"reason,omitempty"`
	// Removes says that its repair takes something away.
	Removes bool `json:"removes,omitempty"`
	// Manual says that the program has no way to take it away, so a person must.
	Manual bool `json:"manual,omitempty"`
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
	// These count drifts, of which a record has at most one for each store, and any number of duplicates.
	Missing   uint64 `json:"missing"`
	Stale     uint64 `json:"stale"`
	Stray     uint64 `json:"stray"`
	Duplicate uint64 `json:"duplicate"`
	// Manual counts those of the drifts that no repair can mend.
	Manual uint64 `json:"manual"`
	// These count records: those queued for repair, and those whose repair was not confirmed.
	Queued   uint64 `json:"queued"`
	Declined uint64 `json:"declined"`
}

// Drifts returns the number of drifts of all kinds.
func (r Report) Drifts() uint64 { return r.Missing + r.Stale + r.Stray + r.Duplicate }

// verification is one run of Verify.
type verification struct {
	VerifyOptions
	api     *API
	syncer  *entity.Syncer
	horizon horizon
	report  Report
	// listing is the store whose objects are being gone through, and nil while the source's keys are.
	listing Store
	covered coverage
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
	v := &verification{VerifyOptions: options, api: a, syncer: syncer, covered: newCoverage()}
	err = v.run(ctx)
	return v.report, err
}

func (v *verification) run(ctx context.Context) (err error) {
	if v.horizon, err = v.api.horizon(ctx, v.syncer); err != nil {
		return err
	}
	if err := scan(ctx, v.syncer, v.Types, "Comparing", v.Progress, func(keys []string) error {
		v.report.Checked += uint64(len(keys))
		return v.firstLook(ctx, keys)
	}); err != nil {
		return err
	}
	if err := v.secondLook(ctx, 0); err != nil {
		return err
	}
	for _, store := range v.Stores {
		if err := v.findStrays(ctx, store); err != nil {
			return err
		}
		if err := v.findDuplicates(ctx, store); err != nil {
			return err
		}
	}
	if err := v.repairRemovals(ctx); err != nil {
		return err
	}
	return v.awaitRepairs(ctx)
}
