package reconcile

import "slices"

// MaxAncestors is how many ancestors a record may have, since each parent stores a hash of all of its own.
const MaxAncestors = 1000

// Share is what a parent tells its children. It has a key of its own, so that
// a parent's other changes do not fail its children's conditional writes.
type Share struct {
	Live  bool   `json:"live"`
	Value string `json:"value,omitempty"`
	// Of is the revision it was worked out from. A later good one that shares the same is not noted.
	Of Revision `json:"of"`
	// Ancestors has a sorted hash of each record above the parent. A child that finds itself there closes a cycle.
	Ancestors []uint64 `json:"ancestors,omitempty"`
}

// Sharing is what a parent's own functions say of it. Values are JSON.
type Sharing struct {
	// Value is what the newest revision that decodes shares, or "" if there is none.
	Value string
	// Revokes is Share.Revokes, and Malformed is Share.Malformed for the newest revision.
	Revokes   func(old, now string) bool
	Malformed func(last string) (string, error)
	Ancestors []uint64
}

// NextShare sets what a parent tells its children. It reports whether that must be stored, and whether they must be
// built again. If the parent's functions fail, it tells them that it is gone, and returns the error.
func NextShare(in *Input, d *Decision, sharing Sharing) (store, rebuild bool, err error) {
	prior, next := in.Prior, &d.Next
	finished := in.Result != Blocked && in.Result != Unavailable
	now := Share{Live: next.Live, Of: next.Seen, Value: next.Shared, Ancestors: sharing.Ancestors}
	if d.Action == Keep && !finished {
		// It is as live as it was, if only through the program that we took over from.
		now.Live = prior.Share != nil && prior.Share.Live || prior.Share == nil && in.MayBeLive()
	}
	if !finished && prior.Share != nil && len(now.Ancestors) == 0 {
		now.Ancestors = prior.Share.Ancestors
	}
	switch {
	case in.Newest == Revision{} && prior.Share != nil:
		now.Value = prior.Share.Value
	case sharing.Value == "":
	case in.Result != Blocked || next.Shared == "":
		now.Value, next.Shared = sharing.Value, sharing.Value
	case sharing.Value != next.Shared && sharing.Revokes(next.Shared, sharing.Value):
		now.Value = sharing.Value // a revision that is not yet known to be good can only take away
	}
	if in.Malformed != "" && in.Newest != (Revision{}) && now.Live {
		now.Value, err = sharing.Malformed(now.Value)
	}
	if err != nil || !now.Live {
		now.Live, now.Value = false, ""
	}

	old := prior.Share
	rebuild = prior.Interrupted || old == nil || old.Live != now.Live || old.Value != now.Value || !slices.Equal(old.Ancestors, now.Ancestors)
	// Children can check a plain share against any later revision by themselves.
	plain := now.Live && in.Result == Built && in.Malformed == ""
	store = rebuild || !plain && old.Of != now.Of
	if store {
		next.Share = &now
	}
	return store, rebuild, err
}

// Ancestry returns the sorted ancestors of a record, given its parents and theirs. It stops growing past MaxAncestors.
func Ancestry(self uint64, above []uint64) []uint64 {
	slices.Sort(above)
	above = slices.DeleteFunc(slices.Compact(above), func(hash uint64) bool { return hash == self })
	return above[:min(len(above), MaxAncestors+1)]
}
