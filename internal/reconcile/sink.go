package reconcile

import (
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/retry"
)

// Status is how one sink stands with one record.
type Status string

// The statuses.
const (
	InStep Status = ""
	// Owed says that the record is in the sink's backlog.
	Owed Status = "owed"
	// Sending says that the record's claim was given up while this sink had yet to answer.
	Sending Status = "sending"
	// Refused says that the sink will never take the record as it is.
	Refused Status = "refused"
	// Stale says that the sink may be behind, and that nothing is queued: the record could not be built.
	Stale Status = "stale"
)

// Print is a fingerprint of a record's messages for one sink. The zero value is unknown.
type Print uint64

// Absent is the fingerprint of a removal, whatever its messages.
const Absent Print = 1

// Holding is what is known of one record in one sink.
type Holding struct {
	// Sink is the sink's name, followed by TargetMark and its target if it has one.
	Sink   string `json:"n"`
	Status Status `json:"s,omitempty"`
	// These four describe what the sink last confirmed. Created is what Builder.Created gave, if the build asked.
	Print    Print  `json:"f,omitempty"`
	Revision uint64 `json:"r,omitempty"`
	Gone     bool   `json:"g,omitempty"`
	Created  bool   `json:"c,omitempty"`
	// Before is the revision that the sink had confirmed when the last send began. A claim states that send as done.
	Before uint64 `json:"b,omitempty"`
	// Version is that of the last send, and 0 if the fingerprint was adopted without one.
	Version Time `json:"v,omitempty"`

	Debt
	Doubt Doubt `json:"d,omitzero"`
}

// Debt is set while a sink is not in step.
type Debt struct {
	// Urgent says that it is owed a removal or a revocation.
	Urgent bool `json:"u,omitempty"`
	// Withdraw says that it would not take a revocation, and so is owed the record's removal first.
	Withdraw bool `json:"w,omitempty"`
	// Tried is the fingerprint of the last send that failed, Attempts how often it has, and Due when to try again.
	Tried    Print `json:"x,omitempty"`
	Attempts int   `json:"a,omitempty"`
	Due      Time  `json:"due,omitempty"`
	// Above is a version that the store holds, and that the next send must exceed.
	Above Time `json:"above,omitempty"`
	// Ticket lists the record while it is Sending, and Reason is why it was Refused.
	Ticket string `json:"t,omitempty"`
	Reason string `json:"why,omitempty"`
}

// Doubt is a send that may yet be applied, on top of a later one.
type Doubt struct {
	Since Time `json:"at"`
	// Print is that of the send, or 0 if there were several.
	Print Print `json:"f,omitempty"`
	// Repeat is when to send the newest once more, so that it lands last.
	Repeat Time `json:"repeat,omitempty"`
}

// Name returns the sink's name without its target.
func (h Holding) Name() string {
	if at := strings.LastIndex(h.Sink, TargetMark); at >= 0 {
		return h.Sink[:at]
	}
	return h.Sink
}

// TargetMark stands between a sink's name and its target.
const TargetMark = "@@"

func (h Holding) unfinished() bool { return h.Status != InStep || h.Doubt.Repeat != 0 || !h.Gone }

// Want is what a sink should hold.
type Want struct {
	Sink string
	// Print is 0 if the record has nothing for the sink.
	Print    Print
	Revision uint64
	Created  bool
	// AsConfirmed is the fingerprint that the record has when it is built with the holding's Created.
	AsConfirmed Print
}

// Situation is what decides one sink's step.
type Situation struct {
	Held Holding
	Want Want
	// Batch says that the sink is spared a new revision that changes nothing.
	Batch bool
	// Resend says to send whatever the sink holds, and Replay to try a refused or failing change again.
	Resend, Replay bool
	// Adopt says to take it that a sink without a holding has the record.
	Adopt bool
	// Busy says that an earlier send is still unanswered.
	Busy   bool
	Urgent bool
	// Queues says that the sink has only queued some message since the holding's last send.
	Queues bool
	Now    Time
	// Settle is Config.Settle.
	Settle time.Duration
}

// Step is what a sink needs.
type Step int

// The steps.
const (
	// Nothing leaves the sink as it is. It may still be owed the record, later.
	Nothing Step = iota
	// Send has the sink sent the record: now if it has room, or else from its backlog.
	Send
)

// Assign returns the step for one sink, and its holding until that is done. A holding without a Sink is dropped.
func Assign(s *Situation) (Holding, Step) {
	h, want := s.Held, s.Want
	if h.Status == Sending && !s.Busy { // whoever sent it is gone
		h.Status, h.Print, h.Doubt.Since, h.Doubt.Print = Stale, 0, s.Now, 0
	}
	same := h.Print != 0 && h.Print == want.AsConfirmed
	news := !s.Batch && want.Print != Absent && h.Revision != want.Revision
	switch {
	case s.Busy:
		return h, Nothing
	case h.Sink == "" && want.Print == 0:
		return h, Nothing
	case h.Sink == "" && s.Adopt:
		return confirmed(Holding{Sink: want.Sink, Doubt: h.Doubt}, want), Nothing
	case same && !news && !s.Resend && (h.Doubt.Repeat == 0 || h.Doubt.Repeat > s.Now):
		h.Status, h.Debt = InStep, Debt{}
		if want.Print != Absent {
			h.Revision = want.Revision
		}
		return h, Nothing
	case want.Print == 0:
		return Holding{}, Nothing
	}
	unchanged := h.Tried == want.Print && !s.Replay && !s.Resend
	revokes := s.Urgent && !h.Gone && want.Print != Absent
	if unchanged && (h.Status == Refused && !revokes || h.Status == Owed && h.Due > s.Now) {
		return h, Nothing
	}
	if s.Resend {
		h.Print = 0
	}
	debt := Debt{Urgent: s.Urgent || h.Urgent, Withdraw: h.Withdraw && want.Print == Absent, Above: h.Above}
	if unchanged {
		debt.Tried, debt.Attempts = h.Tried, h.Attempts
	}
	h.Sink, h.Status, h.Debt = want.Sink, Owed, debt
	return h, Send
}

func confirmed(h Holding, want Want) Holding {
	h.Status, h.Debt = InStep, Debt{}
	h.Print, h.Revision, h.Gone, h.Created = want.Print, want.Revision, want.Print == Absent, want.Created
	return h
}

// Outcome is how a send ended. A record with several messages for one sink has the highest of theirs.
type Outcome int

// The outcomes.
const (
	Applied Outcome = iota
	// Queued says that the sink has stored the change, to apply it later.
	Queued
	// Rejected says that no retry can help.
	Rejected
	// Untried says that nothing went out.
	Untried
	// Conflict says that the store holds a version which is not below ours.
	Conflict
	// Unreachable says that the sink is down, through no fault of the record's.
	Unreachable
	// Failed is any other error, or silence.
	Failed
	// Pending says that the sink has not answered yet.
	Pending
)

// Answer is what came of a send.
type Answer struct {
	Outcome Outcome
	Version Time
	// Doubtful says that an earlier try of this send failed, or that only some of its messages were applied.
	Doubtful bool
	// Alone says that the sink takes other records.
	Alone bool
	// Reason goes with Rejected, Stored with Conflict, and Ticket with Pending.
	Reason string
	Stored Time
	Ticket string
}

// Resolve returns the holding after a send. Owed is what Assign returned for it.
func Resolve(s *Situation, owed Holding, a Answer) Holding {
	h, want := owed, s.Want
	// No error proves that a write will not land after all: a proxy's 504 looks like any other.
	if a.Doubtful || a.Outcome == Failed || a.Outcome == Unreachable {
		h.Print = 0
		if !h.Doubt.recent(s) {
			h.Doubt.Print = want.Print
		} else if h.Doubt.Print != want.Print {
			h.Doubt.Print = 0
		}
		h.Doubt.Since = s.Now
	}
	switch a.Outcome {
	case Applied, Queued:
		h = confirmed(h, want)
		h.Version, h.Doubt = a.Version, h.Doubt.after(s, a)
		h.Before = 0
		if s.Held.Print != 0 && !s.Held.Gone {
			h.Before = s.Held.Revision
		}
	case Rejected:
		h.Status, h.Debt = Refused, Debt{Tried: want.Print, Reason: a.Reason}
		h.Print, h.Doubt.Repeat = 0, 0 // it may be half written
	case Conflict:
		h.Print, h.Above = 0, a.Stored
		if owed.Above != 0 { // another writer keeps raising it
			h.backOff(s)
		}
	case Failed:
		h.backOff(s)
	case Pending:
		h.Status, h.Ticket = Sending, a.Ticket
	case Untried, Unreachable:
	}
	return withdrawing(s, owed, h, a)
}

// revocationTries is how often a sink that takes other records may fail a revocation.
const revocationTries = 3

// withdrawing has a record removed from a sink that will not take its revocation, and then tried once more.
func withdrawing(s *Situation, owed, h Holding, a Answer) Holding {
	spurned := a.Outcome == Rejected || a.Outcome == Failed && a.Alone && h.Attempts >= revocationTries
	switch {
	case owed.Withdraw && h.Status == InStep:
		h.Status = Owed
	case spurned && owed.Urgent && s.Want.Print != Absent && !h.Gone && !s.Held.Withdraw:
		h.Status, h.Debt = Owed, Debt{Urgent: true, Withdraw: true}
	}
	return h
}

func (h *Holding) backOff(s *Situation) {
	h.Tried = s.Want.Print
	h.Attempts++
	h.Due = s.Now.Add(retry.Stored.Delay(h.Attempts))
}

func (d Doubt) recent(s *Situation) bool { return d.Since > s.Now.Add(-2*s.Settle) }

// after returns the doubt that is left once a send is confirmed.
func (d Doubt) after(s *Situation, a Answer) Doubt {
	held := s.Held
	repeated := d.Repeat != 0 && d.Repeat <= s.Now && held.Print == s.Want.AsConfirmed
	followsQueued := s.Queues && held.Version > s.Now.Add(-2*s.Settle) && held.Print != s.Want.Print
	switch {
	case repeated && !a.Doubtful:
		return Doubt{}
	case followsQueued, d.recent(s) && d.Print != s.Want.Print, d.Repeat > s.Now:
		d.Repeat = s.Now.Add(s.Settle)
		return d
	case d.recent(s):
		d.Repeat = 0
		return d
	}
	return Doubt{}
}

// Leave returns the holding of a sink that is sent nothing, though it may be behind.
// With retried set the record will be built again, and what is owed stays so.
func Leave(h Holding, busy, retried bool) Holding {
	if busy || retried {
		return h
	}
	if h.Status == Owed || h.Status == Sending || h.Doubt.Repeat != 0 {
		h.Status, h.Print, h.Debt, h.Doubt.Repeat = Stale, 0, Debt{}, 0
	}
	return h
}
