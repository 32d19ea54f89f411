package reconcile

// CauseKind is why a record is not downstream as it should be.
type CauseKind string

// The kinds of cause. The first three end when something arrives, and the others are retried.
const (
	NeedsParent CauseKind = "parent"
	NeedsLookup CauseKind = "lookup"
	Cycle       CauseKind = "cycle"

	// ParentLost says that the source lacks a parent which was never deleted, and ParentBehind that it is yet to be synced.
	ParentLost   CauseKind = "parent lost"
	ParentBehind CauseKind = "parent behind"
	LookupFails  CauseKind = "lookup fails"
	BuildFails   CauseKind = "build fails"
	BuildIsSlow  CauseKind = "build is slow"
	SinkFails    CauseKind = "sink fails"
)

// Cause is what a record waits for. The zero value is nothing.
type Cause struct {
	Kind CauseKind `json:"kind"`
	// Name is a parent's type, a lookup or a sink, and ID the parent's or the lookup's key.
	Name string `json:"name,omitempty"`
	ID   string `json:"id,omitempty"`
}

// String words a cause as lists group by it.
func (c Cause) String() string {
	switch c.Kind {
	case "":
		return ""
	case NeedsParent, NeedsLookup, ParentLost, ParentBehind:
		return "needs " + c.Name + ":" + c.ID
	case Cycle:
		return "is in a cycle of parents, through " + c.Name + ":" + c.ID
	case LookupFails, SinkFails:
		return "retrying " + c.Name
	}
	return "retrying its build"
}

// Cause returns what the record waits for, given the holdings of the declared sinks. Being in a sink's backlog is not waiting.
func (s *State) Cause(holdings []Holding) Cause {
	if s.Blocked.Kind != "" {
		return s.Blocked
	}
	for _, h := range holdings {
		if h.Status != InStep && h.Attempts > 0 {
			return Cause{Kind: SinkFails, Name: h.Name()}
		}
	}
	if s.Live || s.Deleted {
		return Cause{}
	}
	for i := len(s.Needs) - 1; i >= 0; i-- {
		switch n := s.Needs[i]; {
		case !n.Missing || n.Optional:
		case n.Cycle:
			return Cause{Cycle, n.Kind, n.ID}
		case n.Lookup:
			return Cause{NeedsLookup, n.Kind, n.ID}
		default:
			return Cause{NeedsParent, n.Kind, n.ID}
		}
	}
	return Cause{}
}
