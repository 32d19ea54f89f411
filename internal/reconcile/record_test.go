package reconcile

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const now = Time(1_000_000_000_000)

var (
	first  = Revision{1, 100}
	second = Revision{2, 200}

	parent  = Need{Kind: "poll", ID: "p", Value: "open"}
	missing = Need{Kind: "poll", ID: "p", Missing: true}
	mapper  = Cause{Kind: LookupFails, Name: "mapper"}

	has     = Holding{Sink: "index", Print: 10, Revision: 1, Version: 5}
	removed = Holding{Sink: "index", Print: Absent, Revision: 1, Gone: true, Version: 5}
	owed    = Holding{Sink: "index", Status: Owed, Print: 10, Revision: 1, Version: 5}
)

// The states that a record can be in before a decision.
func unknown() *State { return &State{} }

func live() *State {
	return &State{Seen: first, Live: true, Sent: 5, Tracked: true, Sinks: []Holding{has}, Needs: []Need{parent}}
}

func creating() *State {
	s := live()
	s.Creating, s.Dirty, s.Sinks = true, true, []Holding{owed}
	return s
}

func deleted() *State {
	return &State{Seen: first, Deleted: true, Sent: 5, Tracked: true, Incarnation: 1, Sinks: []Holding{removed}}
}

func removing() *State {
	s := deleted()
	s.Dirty, s.Sinks = true, []Holding{owed}
	return s
}

func untracked(s *State) *State {
	s.Tracked, s.Sinks = false, nil
	return s
}

// summary is what the table compares of a decision.
type summary struct {
	Action                             Action
	Live, Deleted, Creating            bool
	Withdraws, Resend, Unknown, Adopts bool
	Incarnation                        uint64
	Built                              Revision
}

func TestDecide(t *testing.T) {
	built := func(r Revision) Input { return Input{Newest: r, From: r, Result: Built, Needs: []Need{parent}} }
	with := func(in Input, change func(*Input)) Input {
		change(&in)
		return in
	}
	marked := func(in Input, m Marker) Input { return with(in, func(in *Input) { in.Marker = m }) }
	forced := func(in Input, f Force) Input { return with(in, func(in *Input) { in.Force = f }) }
	tombstone := Input{Newest: second, From: second, Result: Deleted}
	waiting := Input{Newest: second, From: second, Result: Waiting, Needs: []Need{missing}}
	blocked := Input{Newest: second, From: second, Result: Blocked, Cause: mapper}
	malformed := Input{Newest: second, Malformed: "field x"}
	revoked := func(in Input) Input { return with(in, func(in *Input) { in.Revoked = true }) }

	for name, c := range map[string]struct {
		prior *State
		in    Input
		want  summary
	}{
		"a new record is created":                {unknown(), built(first), summary{Action: Put, Live: true, Creating: true, Built: first}},
		"one that another program synced is not": {unknown(), marked(built(first), MarkedLive), summary{Action: Put, Live: true, Built: first}},
		"nor one whose state was lost": {
			unknown(), with(built(first), func(in *Input) { in.Lost, in.Unaccounted = true, true }),
			summary{Action: Put, Live: true, Resend: true, Unknown: true, Built: first},
		},
		"nor one whose marker was lost":        {live(), marked(built(first), Unmarked), summary{Action: Put, Live: true, Built: first}},
		"an edit is an update":                 {live(), built(second), summary{Action: Put, Live: true, Built: second}},
		"a create lasts until all confirm it":  {creating(), built(second), summary{Action: Put, Live: true, Creating: true, Built: second}},
		"a deleted record comes back as new":   {deleted(), built(second), summary{Action: Put, Live: true, Creating: true, Incarnation: 1, Built: second}},
		"a repair sends everything":            {live(), forced(built(first), Repair), summary{Action: Put, Live: true, Resend: true, Unknown: true, Built: first}},
		"a clean released state is adopted":    {untracked(live()), built(first), summary{Action: Put, Live: true, Unknown: true, Adopts: true, Built: first}},
		"but not for a new revision":           {untracked(live()), built(second), summary{Action: Put, Live: true, Unknown: true, Built: second}},
		"nor if it is dirty":                   {untracked(creating()), built(first), summary{Action: Put, Live: true, Creating: true, Unknown: true, Built: first}},
		"nor if its parent has changed":        {untracked(live()), with(built(first), func(in *Input) { in.Needs = []Need{{Kind: "poll", ID: "p", Value: "secret"}} }), summary{Action: Put, Live: true, Unknown: true, Built: first}},
		"a delete removes":                     {live(), tombstone, summary{Action: Remove, Deleted: true, Withdraws: true, Incarnation: 1, Built: second}},
		"a second delete does not":             {deleted(), tombstone, summary{Deleted: true, Incarnation: 1, Built: second}},
		"unless its marker says it is live":    {deleted(), marked(tombstone, MarkedLive), summary{Action: Remove, Deleted: true, Withdraws: true, Resend: true, Unknown: true, Incarnation: 2, Built: second}},
		"a delete with no marker is sent":      {unknown(), marked(tombstone, Unmarked), summary{Action: Remove, Deleted: true, Resend: true, Unknown: true, Built: second}},
		"one that is marked as deleted is not": {unknown(), marked(tombstone, MarkedDeleted), summary{Deleted: true, Built: second}},
		"a removal that is owed goes on, once": {removing(), marked(tombstone, MarkedLive), summary{Action: Remove, Deleted: true, Incarnation: 1, Built: second}},
		"a new record waits unsent":            {unknown(), waiting, summary{Built: second}},
		"a live one that must wait is removed": {live(), waiting, summary{Action: Remove, Withdraws: true, Incarnation: 1, Built: second}},
		"an outage removes nothing":            {live(), blocked, summary{Live: true, Built: first}},
		"but what is revoked":                  {live(), revoked(blocked), summary{Action: Remove, Withdraws: true, Incarnation: 1, Built: first}},
		"nor does it hold a removal up":        {removing(), blocked, summary{Action: Remove, Deleted: true, Incarnation: 1, Built: first}},
		"the last good revision stays":         {live(), malformed, summary{Live: true, Built: first}},
		"unless it is revoked":                 {live(), revoked(malformed), summary{Action: Remove, Withdraws: true, Incarnation: 1, Built: first}},
		"or a crash left it half created":      {creating(), with(malformed, func(in *Input) { in.Abandoned = true }), summary{Action: Remove, Withdraws: true, Incarnation: 1, Built: first}},
		"a key that is gone stays live":        {creating(), Input{}, summary{Live: true, Creating: true, Built: first}},
		"until it is evicted":                  {live(), Input{Force: Evict}, summary{Action: Remove, Deleted: true, Withdraws: true, Resend: true, Unknown: true, Incarnation: 1, Built: first}},
	} {
		c.in.Prior, c.in.Now = c.prior, now
		d := Decide(&c.in)
		got := summary{d.Action, d.Next.Live, d.Next.Deleted, d.Next.Creating, d.Withdraws, d.Resend, d.Unknown, d.Adopt, d.Next.Incarnation, d.Next.Built()}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyARecordsOwnFailureBacksOff(t *testing.T) {
	state := live()
	for _, step := range []struct {
		after time.Duration
		tried bool
		want  Retry
	}{
		{0, false, Retry{Blocked: mapper}},
		{0, true, Retry{mapper, 1, now.Add(500 * time.Millisecond)}},
		{100 * time.Millisecond, true, Retry{mapper, 1, now.Add(500 * time.Millisecond)}}, // not due
		{time.Second, true, Retry{mapper, 2, now.Add(2 * time.Second)}},
	} {
		d := Decide(&Input{Prior: state, Result: Blocked, Cause: mapper, Tried: step.tried, Now: now.Add(step.after)})
		if state = &d.Next; state.Retry != step.want {
			t.Errorf("got %+v, want %+v", state.Retry, step.want)
		}
	}
}

func TestConclude(t *testing.T) {
	secret := Need{Kind: "poll", ID: "p", Value: "secret"}
	earlier := parent
	earlier.Earlier = true
	failing := owed
	failing.Attempts = 2
	refused := Holding{Sink: "index", Status: Refused, Debt: Debt{Reason: "index: too long"}}
	for name, c := range map[string]struct {
		next    State
		holding Holding
		want    State
	}{
		"in step":   {State{Live: true, Needs: []Need{secret}}, has, State{Live: true, Needs: []Need{secret}}},
		"owed":      {State{Live: true, Needs: []Need{secret}}, owed, State{Live: true, Dirty: true, Needs: []Need{secret, earlier}}},
		"failing":   {State{Live: true, Needs: []Need{parent}}, failing, State{Live: true, Dirty: true, Waits: "retrying index", Needs: []Need{parent}}},
		"refused":   {State{Live: true}, refused, State{Live: true, Dirty: true, Reason: "index: too long"}},
		"waiting":   {State{Needs: []Need{missing}}, removed, State{Waits: "needs poll:p", Needs: []Need{missing}}},
		"blocked":   {State{Retry: Retry{Blocked: mapper}}, removed, State{Retry: Retry{Blocked: mapper}, Dirty: true, Waits: "retrying mapper"}},
		"caught up": {State{Live: true, Needs: []Need{secret, earlier}}, has, State{Live: true, Needs: []Need{secret}}},
	} {
		c.next.Conclude(live(), []Holding{c.holding}, "")
		if diff := cmp.Diff(c.want, c.next); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestNextShare(t *testing.T) {
	sharing := func(value string) Sharing {
		return Sharing{
			Value: value, Revokes: func(_, now string) bool { return now == "secret" },
			Malformed: func(string) (string, error) { return "secret", nil },
		}
	}
	for name, c := range map[string]struct {
		was, value     string
		in             Input
		want           Share
		store, rebuild bool
	}{
		"the same":                        {"open", "open", Input{Result: Built}, Share{Live: true, Value: "open", Of: first}, false, false},
		"another":                         {"open", "secret", Input{Result: Built}, Share{Live: true, Value: "secret", Of: second}, true, true},
		"deleted":                         {"open", "", Input{Result: Deleted}, Share{Of: second}, true, true},
		"malformed, which fails closed":   {"open", "", Input{Malformed: "field x"}, Share{Live: true, Value: "secret", Of: second}, true, true},
		"unbuilt, which can take away":    {"open", "secret", Input{Result: Blocked}, Share{Live: true, Value: "secret", Of: second}, true, true},
		"unbuilt, which cannot give back": {"secret", "open", Input{Result: Blocked}, Share{Live: true, Value: "secret", Of: second}, true, false},
	} {
		prior := live()
		prior.Share, prior.Shared = &Share{Live: true, Value: c.was, Of: first}, c.was
		c.in.Prior, c.in.Newest, c.in.From = prior, second, second
		d := Decide(&c.in)
		store, rebuild, err := NextShare(&c.in, &d, sharing(c.value))
		if diff := cmp.Diff(&c.want, d.Next.Share); diff != "" || store != c.store || rebuild != c.rebuild || err != nil {
			t.Errorf("%s: store %t, rebuild %t, %v (-want +got):\n%s", name, store, rebuild, err, diff)
		}
	}
}
