// Package reconcile works out what a record should be downstream. It is plain functions, with no I/O.
//
// Decide takes a record's stored state and the result of building it, and returns the next state and an Action.
// Assign then says, for each sink, whether to send now, to owe it the record, or to do nothing. Resolve takes the
// sink's answer. Share says what a parent tells its children.
package reconcile

import (
	"slices"
	"time"
)

// Time is in Unix microseconds, and 0 for never.
type Time int64

// At converts t.
func At(t time.Time) Time { return Time(t.UnixMicro()) }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Until returns the time from now to t, or 0 if that is past.
func (t Time) Until(now Time) time.Duration { return time.Duration(max(t-now, 0)) * time.Microsecond }

// Std converts t, and 0 to the zero time.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t))
}

// Revision identifies one value of a source key. Its time only tells the revisions of a recreated bucket from those
// of the old one: whenever number and time do not agree on an order, the source itself is asked.
type Revision struct {
	Number uint64 `json:"r"`
	// Written is in Unix nanoseconds.
	Written int64 `json:"t"`
}

// Follows reports whether r is the same as other, or plainly newer.
func (r Revision) Follows(other Revision) bool {
	return r == other || r.Number > other.Number && r.Written >= other.Written
}

// State is what is stored for one record. It is written as a claim, before the work that it describes,
// and corrected if a send fails. The work has been done once the claim's ticket no longer lists the key.
type State struct {
	Claim
	// ID is set if it is too long for the state's key.
	ID string `json:"id,omitempty"`
	// Seen is the newest revision, and Reason why it is a dead letter, if it is.
	Seen   Revision `json:"seen"`
	Reason string   `json:"reason,omitempty"`
	// Good is the newest revision that was built, if that is not Seen, and Deleted says that it is a delete.
	Good    *Revision `json:"good,omitempty"`
	Deleted bool      `json:"deleted,omitempty"`
	// Live says that the sinks should hold the record, and Creating that it was new to them.
	Live     bool `json:"live,omitempty"`
	Creating bool `json:"creating,omitempty"`
	// Incarnation rises each time the record is removed.
	Incarnation uint64 `json:"removals,omitempty"`
	Needs       []Need `json:"needs,omitempty"`
	// KiB is the size of the newest revision, rounded down, so that it can be read again within a budget.
	KiB int `json:"kib,omitempty"`
	// Sent is the version of the last send, which is about its time.
	Sent Time `json:"sent,omitempty"`

	// Tracked says that Sinks and Inputs are known. The first release drops them, and this, whenever it writes a state.
	Tracked bool      `json:"tracked,omitempty"`
	Sinks   []Holding `json:"sinks,omitempty"`
	Inputs
	Retry

	// Dirty and Waits sum the rest up, for listings and for the first release, which has nothing else to go by.
	Dirty bool   `json:"dirty,omitempty"`
	Waits string `json:"waits,omitempty"`
	// Unsure is when the first release last left a send without an answer.
	Unsure Time `json:"unsure,omitempty"`

	// Share is what a parent's children were last told, and Shared what its good revision shares.
	Share  *Share `json:"share,omitempty"`
	Shared string `json:"shared,omitempty"`
	// Child is what a child's parent is told.
	Child *Membership `json:"child,omitempty"`
}

// Claim says who wrote a state.
type Claim struct {
	Ticket string `json:"ticket"`
	// Blind says that the claim went out before its ticket was known to be stored.
	Blind bool `json:"blind,omitempty"`
	// Interrupted says that any part of the claim's work may be missing.
	Interrupted bool `json:"rewire,omitempty"`
}

// Inputs is what a record was built from, besides its revision and its parents.
type Inputs struct {
	// Lookups has a hash of each lookup key that it used, and Answers one of all their values.
	Lookups []uint32 `json:"lookups,omitempty"`
	Answers uint64   `json:"answers,omitempty"`
	// Redone is when the audit last sent it only because Build gave other bytes for the same inputs.
	Redone Time `json:"redone,omitempty"`
}

// Retry is set while a record cannot be built for a reason that may pass.
type Retry struct {
	Blocked  Cause `json:"blocked,omitzero"`
	Attempts int   `json:"attempts,omitempty"`
	Due      Time  `json:"due,omitempty"`
}

// Need is a parent that a record was built from, or a parent or lookup that it lacked.
type Need struct {
	// Kind names a parent's type, or a lookup.
	Kind   string `json:"kind"`
	ID     string `json:"id"`
	Lookup bool   `json:"lookup,omitempty"`
	// Value is the parent's share, if the record depends on it.
	Value   string `json:"value,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	// Optional says that the record can go without it.
	Optional bool `json:"optional,omitempty"`
	// Never says that a missing lookup can never have a value, and Cycle that a missing parent descends from the record.
	Never bool `json:"never,omitempty"`
	Cycle bool `json:"cycle,omitempty"`
	// Earlier says that only an older version, which some sink may still hold, was built from it.
	Earlier bool `json:"earlier,omitempty"`
}

// Target drops what was found, leaving what was needed.
func (n Need) Target() Need { return Need{Kind: n.Kind, ID: n.ID, Lookup: n.Lookup} }

// Built returns the newest revision that was built.
func (s *State) Built() Revision {
	if s.Good != nil {
		return *s.Good
	}
	return s.Seen
}

func (s *State) setBuilt(r Revision) {
	s.Good = nil
	if r != s.Seen {
		s.Good = new(r)
	}
}

// Holding returns what is known of a sink, or the zero value.
func (s *State) Holding(sink string) Holding {
	for _, h := range s.Sinks {
		if h.Sink == sink {
			return h
		}
	}
	return Holding{}
}

// Follows reports whether the record is built again when n's target changes.
func (s *State) Follows(n Need) bool {
	return slices.ContainsFunc(s.Needs, func(had Need) bool { return had.Target() == n.Target() && !had.Earlier && !had.Never })
}

// Same reports whether storing s in place of prior would change nothing that matters.
func (s *State) Same(prior *State) bool {
	return s.Seen == prior.Seen && s.Reason == prior.Reason && s.Built() == prior.Built() && s.Deleted == prior.Deleted &&
		s.Live == prior.Live && slices.Equal(s.Needs, prior.Needs) && slices.Equal(s.Sinks, prior.Sinks) &&
		s.Tracked == prior.Tracked && s.Answers == prior.Answers && s.Retry == prior.Retry &&
		s.Dirty == prior.Dirty && s.Waits == prior.Waits && s.Share == prior.Share && s.Child.Same(prior.Child) && !prior.Interrupted
}

// Distrust voids all that the state says of the sinks: some send may be missing, or may yet land.
func (s *State) Distrust(now Time) {
	s.Interrupted, s.Dirty = true, true
	s.Sinks = slices.Clone(s.Sinks)
	for i := range s.Sinks {
		h := &s.Sinks[i]
		h.Print, h.Ticket, h.Doubt = 0, "", Doubt{Since: now}
		if h.Status == InStep || h.Status == Sending {
			h.Status = Stale
		}
	}
}

// maxEarlier bounds the earlier needs of a record that keeps moving while a sink is behind.
const maxEarlier = 8

// Conclude sets what follows from the sinks' holdings, which are those of the declared sinks. It may be repeated.
func (s *State) Conclude(prior *State, holdings []Holding, malformed string) {
	s.Reason, s.Dirty = malformed, s.Blocked.Kind != ""
	behind := false
	for _, h := range holdings {
		if h.Status == Refused && s.Reason == "" {
			s.Reason = h.Reason
		}
		s.Dirty = s.Dirty || h.Status != InStep
		behind = behind || h.Status != InStep && h.Revision != 0 && !h.Gone || h.Status != InStep && h.Doubt.Since != 0
	}
	s.Needs = slices.DeleteFunc(slices.Clone(s.Needs), func(n Need) bool { return n.Earlier })
	if behind && s.Live {
		current := len(s.Needs)
		for _, n := range prior.Needs {
			n.Earlier = false
			if !n.Lookup && !n.Missing && !slices.Contains(s.Needs[:current], n) && len(s.Needs) < current+maxEarlier {
				n.Earlier = true
				s.Needs = append(s.Needs, n)
			}
		}
	}
	s.Waits = s.Cause(holdings).String()
}
