package reconcile

import "testing"

// liveAt is the state of a live record whose last send had version 9.
func liveAt(revision uint64, sinks ...Holding) State {
	return State{Seen: Revision{Number: revision}, Live: true, Tracked: true, Sent: 9, Sinks: sinks}
}

func TestArrivalOfRevision5(t *testing.T) {
	const sink = "search@@a"
	sent := Holding{Sink: sink, Print: 7, Revision: 6, Version: 9, Before: 4}
	malformed := liveAt(6, Holding{Sink: sink, Print: 7, Revision: 4})
	malformed.Good, malformed.Reason = &Revision{Number: 4}, "bad"
	overtakenByMalformed := liveAt(6, Holding{Sink: sink, Print: 7, Revision: 5})
	overtakenByMalformed.Good, overtakenByMalformed.Reason = &Revision{Number: 5}, "bad"
	blocked := func(kind CauseKind) State {
		return State{Seen: Revision{Number: 5}, Good: &Revision{Number: 4}, Live: true, Retry: Retry{Blocked: Cause{Kind: kind}}}
	}
	removed := Holding{Sink: sink, Print: Absent, Gone: true, Revision: 5}
	for name, test := range map[string]struct {
		state     State
		committed bool
		want      Arrival
	}{
		"never seen":                 {State{}, true, OnItsWay},
		"confirmed":                  {liveAt(6, sent), true, Arrived},
		"only claimed":               {liveAt(6, sent), false, OnItsWay},
		"confirmed before the claim": {liveAt(6, Holding{Sink: sink, Print: 7, Revision: 6, Version: 9, Before: 5}), false, Arrived},
		"owed":                       {liveAt(5, Holding{Sink: sink, Status: Owed, Print: 7, Revision: 4}), true, OnItsWay},
		"owed something newer":       {liveAt(6, Holding{Sink: sink, Status: Owed, Print: 7, Revision: 5}), true, Arrived},
		"owed since a new bucket":    {liveAt(5, Holding{Sink: sink, Status: Owed, Print: 7, Revision: 90}), true, OnItsWay},
		"in doubt":                   {liveAt(5, Holding{Sink: sink, Status: Stale, Revision: 5}), true, OnItsWay},
		"refused":                    {liveAt(5, Holding{Sink: sink, Status: Refused}), true, Dead},
		"refused by another":         {liveAt(6, sent, Holding{Sink: "access", Status: Refused}), true, Arrived},
		"not for this sink":          {liveAt(5, Holding{Sink: "access", Status: Owed}), true, Arrived},
		"only in the old target":     {liveAt(5, Holding{Sink: "search@@old", Print: 7, Revision: 5}), true, OnItsWay},
		"malformed":                  {malformed, true, Dead},
		"overtaken by malformed":     {overtakenByMalformed, true, Arrived},
		"lookup down":                {blocked(LookupFails), true, Waits},
		"slow build":                 {blocked(BuildIsSlow), true, OnItsWay},
		"deleted":                    {State{Seen: Revision{Number: 5}, Deleted: true, Tracked: true, Sinks: []Holding{removed}}, true, Arrived},
		"removed to wait":            {State{Seen: Revision{Number: 5}, Tracked: true, Sinks: []Holding{removed}}, true, Waits},
	} {
		if got := test.state.Arrival(5, sink, test.committed); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestLagOfANewTarget(t *testing.T) {
	old := Holding{Sink: "old", Print: 7, Revision: 5}
	lookupDown := liveAt(5, old)
	lookupDown.Blocked.Kind = LookupFails
	for name, test := range map[string]struct {
		state State
		want  Lag
	}{
		"in both":          {liveAt(5, old, Holding{Sink: "new", Print: 7, Revision: 5}), Level},
		"in neither":       {liveAt(5), Level},
		"only in the old":  {liveAt(5, old), Unsent},
		"missed a change":  {liveAt(5, old, Holding{Sink: "new", Revision: 4}), Unsent},
		"missed a delete":  {State{Deleted: true, Sinks: []Holding{{Sink: "new", Revision: 4}}}, Unsent},
		"owed":             {liveAt(5, old, Holding{Sink: "new", Status: Owed}), Behind},
		"both owed":        {liveAt(6, Holding{Sink: "old", Status: Owed, Revision: 5}, Holding{Sink: "new", Status: Owed, Revision: 5}), Level},
		"refused":          {liveAt(5, old, Holding{Sink: "new", Status: Refused}), Lacking},
		"cannot be built":  {lookupDown, Lacking},
		"only old refuses": {liveAt(5, Holding{Sink: "old", Status: Refused}, Holding{Sink: "new", Print: 7, Revision: 5}), Level},
	} {
		if got := test.state.Lag("old", "new"); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
