package ops

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// A Holding is what one sink has of a record.
type Holding struct {
	Sink string `json:"sink"`
	// Revision is the last one that the sink confirmed, or 0. Removed says that it confirmed the record's removal.
	Revision uint64 `json:"revision"`
	Removed  bool   `json:"removed,omitempty"`
	// Sent is when that was sent. It is zero if the first release sent it, which kept no record of that for each sink.
	Sent time.Time `json:"sent,omitzero"`
	// Standing is "in step", "owed", "sending", "refused" or "behind".
	Standing string `json:"standing"`
	// Attempts counts the failed tries of what it is owed.
	Attempts int `json:"attempts,omitempty"`
}

const inStep = "in step"

// Describe returns the holding in a few words, to follow the sink's name.
func (h Holding) Describe() string {
	words := fmt.Sprint("has revision ", h.Revision)
	switch {
	case h.Removed:
		words = "has had its removal"
	case h.Revision == 0:
		words = "has confirmed nothing"
	}
	switch h.Standing {
	case inStep:
		return words
	case string(reconcile.Owed):
		words += ", and is owed the newest"
	case string(reconcile.Sending):
		words += ", and has yet to answer"
	case string(reconcile.Refused):
		words += ", and has refused the newest for good"
	default:
		words += ", and is behind"
	}
	if h.Attempts > 0 {
		words += " after " + text.Plural(uint64(h.Attempts), "failure")
	}
	return words
}

func holdingOf(s entity.SinkState, held bool) Holding {
	h := Holding{s.Name, s.Revision, s.Gone, s.Version.Std(), string(s.Status), s.Attempts}
	switch {
	case s.Status == reconcile.InStep && held: // a claim says what the sink will have
		h = Holding{Sink: s.Name, Standing: string(reconcile.Sending)}
	case s.Status == reconcile.Stale, s.Status == reconcile.InStep && s.Differs:
		h.Standing = string(Behind)
	case s.Status == reconcile.InStep:
		h.Standing = inStep
	}
	return h
}

func (a *API) explainEntity(ctx context.Context, record record, noted State, e *Explanation) error {
	syncer := entity.Declared(a.engine)
	var in entity.Inspection
	if err := syncer.Inspect(ctx, []string{record.Key}, lookupPatience, func(found entity.Inspection) error { in = found; return nil }); err != nil {
		return err
	}
	stored := in.Stored
	// The consumer can be slow to describe, so it is asked only when the answer matters.
	h, newer := horizon{syncer: syncer}, in.Revision != 0 && in.Revision != stored.Seen.Number
	if newer || in.Outdated && in.Err == nil {
		var err error
		if h, err = a.horizon(ctx, syncer); err != nil {
			return err
		}
	}
	e.describe(in)

	switch {
	case in.Finding == entity.Vanished && !in.Held:
		e.conclude(Vanished, "The source has lost the key without a delete. The audit removes the record, unless that looks like an accident.",
			"Write the record again, or see whether its removal waits for you.", "vanished", "list")
	case in.Finding == entity.LookupGone && !h.inFlight(in):
		e.conclude(Vanished, "A lookup no longer has a value that it was sent with, so the sinks keep what they have.",
			"Restore the value, or confirm that it is gone.", "vanished", "list")
	case stored.Unfinished && stored.Cause.Kind != "" && !newer:
		e.waiting(syncer, stored.Cause)
	case noted == Dead && !newer && !in.Held && !stored.Dirty && in.Revision != 0 && in.Reason == "" && in.Err == nil:
		e.conclude(Dead, "Its newest revision failed, but this version of the program can build it.", "Replay it, once the service runs this version too.", "dead", "replay", e.Key)
	case h.inFlight(in):
		e.conclude(InFlight, "The service has not finished with its newest change, or its parent's.", "Wait. If this lasts, look at the backlog and the sinks.", "status")
	case newer && in.Reason == "", in.Outdated && in.Err == nil && !newer:
		e.conclude(Behind, "A sink has not had its newest state. The audit's next pass sends it.", "Wait for that, or have it sent now.", "resync", e.Key)
	case stored.Reason != "" || in.Reason != "" || noted == Dead:
		e.dead(in, noted == Dead)
	case stored.Cause.Kind != "":
		e.waiting(syncer, stored.Cause)
	case stored.Live:
		e.conclude(Live, "Its newest revision has been sent.", "Nothing. If a sink lacks it all the same, send it again.", "resync", e.Key)
	case in.Revision == 0 && stored.Seen.Number == 0:
		e.conclude(Absent, "The source has no such key, and the service knows nothing of it.", "Check the key, and then whatever writes the source.")
	default:
		e.conclude(Removed, "It is deleted in the source.", "Nothing. Writing the record again brings it back.")
	}
	return nil
}

func (e *Explanation) describe(in entity.Inspection) {
	e.Object = &Object{in.Kind, in.ID}
	if in.Revision != 0 {
		e.Source = &Revision{Revision: in.Revision, Time: in.Written, Deleted: in.Deleted}
	} else if in.Stored.Seen.Number != 0 && !store.ValidKey(in.Key) {
		// Such a key cannot be asked for, but the consumer has delivered it.
		e.Source = &Revision{Revision: in.Stored.Seen.Number, Time: in.Stored.Updated, Deleted: in.Stored.Deleted}
	}
	confirmed := map[string]bool{}
	for _, sink := range in.Sinks {
		h := holdingOf(sink, in.Held && sink.Version == in.Stored.Sent)
		e.Sinks, confirmed[h.Sink] = append(e.Sinks, h), h.Standing == inStep && !h.Removed
		if h.Revision != 0 && (e.Sent == nil || h.Revision > e.Sent.Revision || h.Revision == e.Sent.Revision && h.Sent.After(e.Sent.Time)) {
			e.Sent = &Revision{Revision: h.Revision, Time: cmp.Or(h.Sent, in.Stored.Sent.Std()), Deleted: h.Removed}
		}
	}
	if e.Sent != nil {
		e.Sent.Unconfirmed = in.Stored.Dirty || in.Held
	}
	for _, m := range in.Messages {
		if confirmed[m.Sink] {
			e.Messages = append(e.Messages, Message{m.Sink, m.Subject, len(m.Data)})
		}
	}
}

func (e *Explanation) dead(in entity.Inspection, kept bool) {
	summary := "Its newest revision cannot succeed, and it is not live."
	if in.Reason == "" && in.Stored.Dirty {
		summary = "A sink has refused its newest revision for good."
	} else if in.Stored.Live {
		summary = "Its newest revision cannot succeed. The last good one stays live."
	}
	if !kept {
		e.conclude(Dead, summary+" The reason: "+cmp.Or(in.Stored.Reason, in.Reason)+".", "Correct the record at its source.")
		return
	}
	e.conclude(Dead, summary, "Correct the record at its source, which clears the dead letter. If the fault was in the service, replay it.", "dead", "show", e.Key)
}

func (e *Explanation) waiting(syncer *entity.Syncer, cause reconcile.Cause) {
	name := cause.Name
	e.WaitsFor = name + ":" + cause.ID
	if parent := syncer.Kind(name); parent != nil && cause.ID != "" && cause.Kind != reconcile.NeedsLookup {
		e.Parent = parent.Prefix + cause.ID
	}
	switch cause.Kind {
	case reconcile.NeedsParent, reconcile.ParentBehind, reconcile.ParentLost:
		e.conclude(Waiting, "Its "+name+" is not live, so neither is it.", "Find out why. It follows its "+name+" by itself.", "explain", e.Parent)
	case reconcile.Cycle:
		e.conclude(Waiting, "It is among its own ancestors, so none of them is live.", "Give one of them another parent.", "explain", e.Parent)
	case reconcile.NeedsLookup:
		e.conclude(Waiting, "The "+name+" lookup does not know "+cause.ID+".", "Have it added there. The service asks again within five minutes, or at once on a resync.", "resync", e.Key)
	case reconcile.BuildFails, reconcile.BuildIsSlow:
		e.WaitsFor = "its build to succeed"
		e.conclude(Waiting, "Its build fails, or takes too long. It is stored, and is tried again at intervals.", "Remove the cause, and it goes on by itself.")
	case reconcile.LookupFails, reconcile.SinkFails:
		e.WaitsFor = name + " to succeed"
		e.conclude(Waiting, "Its last try failed. It is stored, and is tried again at intervals.", "See whether "+name+" is down, or refuses only this record.", "status")
	}
}
