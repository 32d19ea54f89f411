package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/entity"
	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/store"
)

// lookupPatience keeps an explanation quick while a lookup is silent.
const lookupPatience = 400 * time.Millisecond

// State is a record's fate in a word or two. Views and inboxes add their own,
// such as "sleeping" and "done".
type State string

// The states of a synced record.
const (
	Live     State = "live"      // the sinks have confirmed it
	Removed  State = "removed"   // it is deleted in the source, and the sinks have been told
	InFlight State = "in flight" // the service is working on it, or will
	Waiting  State = "waiting"   // for a parent, a lookup or a neighbour
	Dead     State = "dead"      // its newest revision cannot succeed
	Behind   State = "behind"    // the source has a change that the service will not see unasked
	Absent   State = "absent"    // nothing is known of it
)

// An Explanation is one record's fate. It holds none of the record's values.
type Explanation struct {
	Key string `json:"key"`
	// Object is nil for a view's model or an inbox's event, which have Facts
	// in place of Source, Sent and Messages.
	Object  *Object `json:"object,omitempty"`
	State   State   `json:"state"`
	Summary string  `json:"summary"`
	// Source is the newest revision, and Sent the last one that went to the sinks. Either may be nil.
	Source *Revision `json:"source,omitempty"`
	Sent   *Revision `json:"sent,omitempty"`
	// Messages are those of Sent, built again. They are left out when that would give others.
	Messages []Message `json:"messages,omitempty"`
	Facts    []Fact    `json:"facts,omitempty"`
	Note     *Note     `json:"note,omitempty"`
	// WaitsFor is a parent or a lookup as "type:id", or what is being retried.
	// Parent is the source key, if it is a parent.
	WaitsFor string `json:"waits_for,omitempty"`
	Parent   string `json:"parent,omitempty"`
	// Next says what to do, and Command has the arguments of a command for that, if any.
	Next    string   `json:"next"`
	Command []string `json:"command,omitempty"`
}

// A Revision is one version of a source key, and when it was written or sent.
type Revision struct {
	Revision uint64    `json:"revision"`
	Time     time.Time `json:"time"`
	Deleted  bool      `json:"deleted,omitempty"`
	// Unconfirmed says that a send is under way, or has failed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// A Message describes one write to a sink.
type Message struct {
	Sink    string `json:"sink"`
	Subject string `json:"subject"`
	Size    int    `json:"size"`
}

// Explain tells the fate of a source key, or of "type:id" for an entity, a view
// or an inbox. It calls the entity's Build and its lookups, and sends nothing.
func (a *API) Explain(ctx context.Context, key string) (Explanation, error) {
	record, err := a.resolve(key)
	if err = cmp.Or(err, a.attach(ctx)); err != nil {
		return Explanation{}, err
	}
	e := Explanation{Key: record.Key}
	found, err := a.notesOf(ctx, record, notes.Dead, notes.Waiting)
	if err != nil {
		return e, err
	}
	var noted State
	if len(found) > 0 {
		e.Note, noted = new(a.note(found[0])), State(found[0].Status)
	}
	if record.Type.Kind == entityKind {
		err = a.explainEntity(ctx, record, noted, &e)
	} else {
		err = explainEvent(ctx, record, noted, &e)
	}
	if err != nil || !slices.Contains([]State{InFlight, Waiting, Behind, "queued", "sleeping", "awaiting"}, e.State) {
		return e, err
	}
	running, err := a.Running(ctx)
	if !running {
		e.Next = "Start the service: no instance is running. Then: " + strings.ToLower(e.Next[:1]) + e.Next[1:]
	}
	return e, err
}

func (e *Explanation) conclude(state State, summary, next string, command ...string) {
	e.State, e.Summary, e.Next, e.Command = state, summary, next, command
}

func explainEvent(ctx context.Context, record record, noted State, e *Explanation) error {
	stored, err := record.Type.Explain(ctx, record.ID)
	for _, fact := range stored.Facts {
		e.Facts = append(e.Facts, Fact{Name: strings.ToUpper(fact.Name[:1]) + fact.Name[1:], Value: fact.Value})
	}
	where := "the " + record.Type.Kind + " " + record.Type.Name
	switch state := State(stored.State); {
	case noted == Dead:
		e.conclude(Dead, "This event cannot succeed as it is.", "Look at its bytes and remove the cause. Then replay it, or discard it.", "dead", "show", e.Key)
	case noted == Waiting:
		e.WaitsFor = strings.TrimPrefix(e.Note.Cause, needs)
		e.conclude(Waiting, "It is stored, and is tried again at intervals.", "Remove the cause, and it goes on by itself.")
	case state == "":
		e.conclude(Absent, "Nothing is stored under this ID in "+where+".", "Check the ID, and whether its event is still in the backlog.", "status")
	case state == Dead:
		e.conclude(Dead, "Its events became dead letters.", "Look at those that have not been discarded.", "dead", "list")
	case state == Waiting:
		e.conclude(Waiting, "It is stored in "+where+".", "See that what it waits for arrives, and it goes on by itself.")
	case state == "awaiting":
		e.conclude(state, "It waits for a signal, which is no fault.", "Nothing. To send the signal yourself, add its name and value to this.", "events", "signal", e.Key)
	default:
		e.conclude(state, "This is what "+where+" has stored.", "Nothing.")
	}
	return err
}

func (a *API) explainEntity(ctx context.Context, record record, noted State, e *Explanation) error {
	syncer := entity.Declared(a.engine)
	var in entity.Inspection
	if err := syncer.Inspect(ctx, []string{record.Key}, lookupPatience, func(found entity.Inspection) error { in = found; return nil }); err != nil {
		return err
	}
	stored := in.Stored
	// The consumer can be slow to describe, so it is asked only when the answer matters.
	h, newer := horizon{syncer: syncer}, in.Revision != 0 && in.Revision != stored.Seen
	if newer || in.Outdated && in.Err == nil {
		var err error
		if h, err = a.horizon(ctx, syncer); err != nil {
			return err
		}
	}
	e.describe(in)

	switch retrying := stored.Unfinished && stored.Waits != ""; {
	case retrying && !newer:
		e.WaitsFor = strings.TrimPrefix(stored.Waits, "retrying ") + " to succeed"
		e.conclude(Waiting, "Its last try failed. It is stored, and is tried again at intervals.", "See whether the neighbour is down, or refuses only this record.", "status")
	case noted == Dead && !newer && !in.Held && !stored.Unfinished && in.Revision != 0 && in.Reason == "" && in.Err == nil:
		e.conclude(Dead, "Its newest revision failed, but this version of the program can build it.", "Replay it, once the service runs this version too.", "dead", "replay", e.Key)
	case h.inFlight(in):
		e.conclude(InFlight, "The service has not finished with its newest change, or its parent's.", "Wait. If this lasts, look at the backlog and the neighbours.", "status")
	case newer && in.Reason == "", in.Outdated && in.Err == nil && !newer && !stored.Unfinished:
		e.conclude(Behind, "The sinks have not had its newest state, and nothing is queued that would send it.", "Have it sent.", "resync", e.Key)
	case stored.Reason != "" || in.Reason != "" || noted == Dead:
		e.dead(in, noted == Dead)
	case stored.Waits != "":
		e.waiting(syncer, strings.TrimPrefix(stored.Waits, needs))
	case stored.Live && in.Revision == 0:
		e.conclude(Live, "The source has lost the key without a delete, so the sinks keep what they have.", "Write the record again, or have it removed.", "verify", "--repair")
	case stored.Live:
		e.conclude(Live, "Its newest revision has been sent.", "Nothing. If a sink lacks it all the same, send it again.", "resync", e.Key)
	case in.Revision == 0 && stored.Seen == 0:
		e.conclude(Absent, "The source has no such key, and the service has never seen it.", "Check the key, and then whatever writes the source.")
	default:
		e.conclude(Removed, "It is deleted in the source.", "Nothing. Writing the record again brings it back.")
	}
	return nil
}

func (e *Explanation) describe(in entity.Inspection) {
	e.Object = &Object{in.Kind, in.ID}
	if in.Revision != 0 {
		e.Source = &Revision{Revision: in.Revision, Time: in.Written, Deleted: in.Deleted}
	} else if in.Stored.Seen != 0 && !store.ValidKey(in.Key) {
		// Such a key cannot be asked for, but the consumer has delivered it.
		e.Source = &Revision{Revision: in.Stored.Seen, Time: in.Stored.Updated, Deleted: in.Stored.Deleted}
	}
	if stored := in.Stored; !stored.Sent.IsZero() {
		e.Sent = &Revision{stored.Good, stored.Sent, !stored.Live, stored.Unfinished || in.Held}
	}
	if e.Sent != nil && !in.Outdated {
		for _, m := range in.Messages {
			e.Messages = append(e.Messages, Message{m.Sink, m.Subject, len(m.Data)})
		}
	}
}

func (e *Explanation) dead(in entity.Inspection, kept bool) {
	summary := "Its newest revision cannot succeed, and it is not live."
	if in.Stored.Live && !in.Stored.Unfinished {
		summary = "Its newest revision cannot succeed. The last good one stays live."
	} else if in.Stored.Unfinished {
		summary = "A sink has refused its newest revision for good."
	}
	if !kept {
		e.conclude(Dead, summary+" The reason: "+cmp.Or(in.Stored.Reason, in.Reason)+".", "Correct the record at its source.")
		return
	}
	e.conclude(Dead, summary, "Correct the record at its source, which clears the dead letter. If the fault was in the service, replay it.", "dead", "show", e.Key)
}

func (e *Explanation) waiting(syncer *entity.Syncer, need string) {
	e.WaitsFor = need
	name, id, _ := strings.Cut(need, ":")
	if parent := syncer.Kind(name); parent != nil {
		e.Parent = parent.Prefix + id
		e.conclude(Waiting, "Its "+name+" is not live, so neither is it.", "Find out why. It follows its "+name+" by itself.", "explain", e.Parent)
		return
	}
	e.conclude(Waiting, "The "+name+" lookup does not know "+id+".", "Have it added there. The service asks again within five minutes, or at once on a resync.", "resync", e.Key)
}
