package reconcile

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const settle = 15 * time.Second

func want(print Print, revision uint64) Want {
	return Want{Sink: "index", Print: print, AsConfirmed: print, Revision: revision}
}

func TestAssign(t *testing.T) {
	change := func(h Holding, do func(*Holding)) Holding {
		do(&h)
		return h
	}
	void := change(owed, func(h *Holding) { h.Print = 0 })
	backingOff := change(void, func(h *Holding) { h.Debt = Debt{Tried: 20, Attempts: 3, Due: now + 1} })
	refused := change(void, func(h *Holding) { h.Status, h.Debt = Refused, Debt{Tried: 20, Reason: "no"} })
	sending := change(has, func(h *Holding) { h.Status, h.Ticket = Sending, "t" })
	repeats := func(at Time) Holding { return change(has, func(h *Holding) { h.Doubt.Repeat = at }) }

	for name, c := range map[string]struct {
		Situation
		holding Holding
		step    Step
	}{
		"a new record":                       {Situation{Want: want(10, 1)}, Holding{Sink: "index", Status: Owed}, Send},
		"one with nothing for the sink":      {Situation{Want: want(0, 1)}, Holding{}, Nothing},
		"one that no longer has":             {Situation{Held: has, Want: want(0, 2)}, Holding{}, Nothing},
		"an adopted one":                     {Situation{Want: want(10, 1), Adopt: true}, Holding{Sink: "index", Print: 10, Revision: 1}, Nothing},
		"in step":                            {Situation{Held: has, Want: want(10, 1)}, has, Nothing},
		"in step as of its creation":         {Situation{Held: has, Want: Want{Sink: "index", Print: 11, AsConfirmed: 10, Revision: 1}}, has, Nothing},
		"other bytes":                        {Situation{Held: has, Want: want(20, 1)}, owed, Send},
		"the same bytes again":               {Situation{Held: has, Want: want(10, 2)}, owed, Send},
		"the same bytes for a batch sink":    {Situation{Held: has, Want: want(10, 2), Batch: true}, change(has, func(h *Holding) { h.Revision = 2 }), Nothing},
		"changed back while it was owed":     {Situation{Held: owed, Want: want(10, 1)}, has, Nothing},
		"a resync":                           {Situation{Held: has, Want: want(10, 1), Batch: true, Resend: true}, void, Send},
		"a revocation":                       {Situation{Held: has, Want: want(20, 1), Urgent: true}, change(owed, func(h *Holding) { h.Urgent = true }), Send},
		"removed already":                    {Situation{Held: removed, Want: want(Absent, 2)}, removed, Nothing},
		"backing off":                        {Situation{Held: backingOff, Want: want(20, 1)}, backingOff, Nothing},
		"backing off, and edited":            {Situation{Held: backingOff, Want: want(30, 2)}, void, Send},
		"refused":                            {Situation{Held: refused, Want: want(20, 1)}, refused, Nothing},
		"refused, and replayed":              {Situation{Held: refused, Want: want(20, 1), Replay: true}, void, Send},
		"unanswered":                         {Situation{Held: sending, Want: want(30, 3), Busy: true}, sending, Nothing},
		"unanswered, and its sender is gone": {Situation{Held: sending, Want: want(10, 1)}, change(void, func(h *Holding) { h.Doubt.Since = now }), Send},
		"to be repeated later":               {Situation{Held: repeats(now + 1), Want: want(10, 1)}, repeats(now + 1), Nothing},
		"to be repeated now":                 {Situation{Held: repeats(now), Want: want(10, 1)}, change(repeats(now), func(h *Holding) { h.Status = Owed }), Send},
	} {
		c.Now, c.Settle = now, settle
		holding, step := Assign(&c.Situation)
		if diff := cmp.Diff(c.holding, holding); diff != "" || step != c.step {
			t.Errorf("%s: step %d (-want +got):\n%s", name, step, diff)
		}
	}
}

// A history is sends one after another, each of which is checked for what it leaves.
func TestResolve(t *testing.T) {
	type send struct {
		after  time.Duration
		print  Print
		answer Answer
		status Status
		// known says that the sink's fingerprint is, and repeat that the send is to be made once more.
		known, repeat bool
	}
	applied, failed := Answer{}, Answer{Outcome: Failed}
	for name, history := range map[string][]send{
		"no doubt":                {{0, 10, applied, InStep, true, false}, {0, 20, applied, InStep, true, false}},
		"a retry of the same":     {{0, 10, failed, Owed, false, false}, {time.Second, 10, applied, InStep, true, false}},
		"another after a retry":   {{0, 10, Answer{Doubtful: true}, InStep, true, false}, {time.Second, 20, applied, InStep, true, true}, {settle, 20, applied, InStep, true, false}},
		"a removal after doubt":   {{0, 10, failed, Owed, false, false}, {0, Absent, applied, InStep, true, true}},
		"another long after":      {{0, 10, Answer{Doubtful: true}, InStep, true, false}, {3 * settle, 20, applied, InStep, true, false}},
		"two in doubt":            {{0, 10, failed, Owed, false, false}, {0, 20, failed, Owed, false, false}, {time.Second, 20, applied, InStep, true, true}},
		"an edit before a repeat": {{0, 10, failed, Owed, false, false}, {0, 20, applied, InStep, true, true}, {time.Second, 10, applied, InStep, true, true}},
		"only queued":             {{0, 10, Answer{Outcome: Queued}, InStep, true, false}, {0, 20, Answer{Outcome: Queued}, InStep, true, true}, {settle, 20, Answer{Outcome: Queued}, InStep, true, false}},
		"not tried":               {{0, 10, applied, InStep, true, false}, {0, 20, Answer{Outcome: Untried}, Owed, true, false}, {0, 30, applied, InStep, true, false}},
		"rejected":                {{0, 10, applied, InStep, true, false}, {0, 20, Answer{Outcome: Rejected}, Refused, false, false}},
		"a conflict":              {{0, 10, Answer{Outcome: Conflict, Stored: 99}, Owed, false, false}, {0, 10, applied, InStep, true, false}},
	} {
		var held Holding
		at := now
		for i, s := range history {
			at = at.Add(s.after)
			situation := &Situation{Held: held, Want: want(s.print, 1), Now: at, Settle: settle, Queues: s.answer.Outcome == Queued}
			assigned, step := Assign(situation)
			s.answer.Version = at
			held = Resolve(situation, assigned, s.answer)
			if step != Send || held.Status != s.status || (held.Print != 0) != s.known || (held.Doubt.Repeat != 0) != s.repeat {
				t.Errorf("%s, send %d: step %d gives %+v", name, i+1, step, held)
			}
		}
	}
}
