package reconcile

import "slices"

// Arrival is how far a revision has come on its way to one sink.
type Arrival int

// The arrivals.
const (
	OnItsWay Arrival = iota
	// Arrived says that the sink has what follows from that revision or a newer one, which may be nothing.
	Arrived
	// Dead says that the revision is malformed, or that the sink refuses it.
	Dead
	// Waits says that the record cannot be built until something else happens.
	Waits
)

// Arrival tells where a revision stands with the sink whose holdings have this name.
// committed says that the state's claim is, so that the sends which it describes have been confirmed.
func (s *State) Arrival(revision uint64, sink string, committed bool) Arrival {
	h := s.Holding(sink)
	confirmed := h.Revision
	if !committed && h.Version == s.Sent {
		confirmed = h.Before
	}
	// A number that is out of order is from before the bucket was recreated.
	built := s.Built().Number >= revision && s.Seen.Follows(s.Built())
	inOrder := confirmed < s.Built().Number || committed && h.Status == InStep
	switch {
	case built && inOrder && confirmed >= revision && h.Print != 0 && (!h.Gone || s.Deleted):
		return Arrived
	case !committed || s.Seen.Number < revision || s.Interrupted:
		return OnItsWay
	case s.Blocked.lasts():
		return Waits
	case s.Blocked.Kind != "":
		return OnItsWay
	case !built && s.Reason != "", h.Status == Refused, h.Status == Stale && s.Reason != "":
		return Dead
	case !built:
		return OnItsWay
	case !s.Live && !s.Deleted:
		return Waits
	case h.Sink != "" && (h.Status != InStep || h.Print == 0), !s.Tracked && s.Dirty, h.Sink == "" && s.inOtherTarget(sink):
		return OnItsWay
	}
	return Arrived
}

// lasts reports whether a blocked build needs more than a moment.
func (c Cause) lasts() bool {
	return c.Kind == LookupFails || c.Kind == BuildFails || c.Kind == ParentLost
}

// inOtherTarget reports whether the record is meant for the sink, though nothing is known of it in this target.
func (s *State) inOtherTarget(sink string) bool {
	name := Holding{Sink: sink}.Name()
	return s.Live && slices.ContainsFunc(s.Sinks, func(h Holding) bool { return h.Name() == name && !h.Gone })
}

// Lag is how a record stands in a target that is to replace another.
type Lag uint8

// The lags.
const (
	// Level says that nothing is lost by the replacement.
	Level Lag = iota
	// Behind says that the new target is being sent the record, and Unsent that it is not though it should be.
	Behind
	Unsent
	// Lacking says that the new target refuses the record, or that the record cannot be built.
	Lacking
)

// Lag compares the holdings of two targets.
func (s *State) Lag(old, replacement string) Lag {
	from, to := s.Holding(old), s.Holding(replacement)
	switch {
	case to.Status == Refused:
		return Lacking
	case to.Sink == "" && (from.Revision == 0 || from.Gone || !s.Live), to.Status == InStep && to.Print != 0:
		return Level
	case s.Blocked.lasts():
		return Lacking
	case to.Status == Owed && from.Status == Owed && to.Revision >= from.Revision:
		return Level
	case to.Status == Owed, to.Status == Sending:
		return Behind
	}
	return Unsent
}
