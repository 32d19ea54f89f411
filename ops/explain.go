package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/notes"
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
	Behind   State = "behind"    // a sink lacks its newest state until the audit finds that
	Vanished State = "vanished"  // it would be removed, by what looks like an accident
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
	// Source is the newest revision, and Sent the newest one that a sink has confirmed. Either may be nil.
	Source *Revision `json:"source,omitempty"`
	Sent   *Revision `json:"sent,omitempty"`
	// Messages are those that the sinks have confirmed, built again. They are left out when that would give others.
	Messages []Message `json:"messages,omitempty"`
	// Sinks says what each sink has, and what it is owed.
	Sinks []Holding `json:"sinks,omitempty"`
	Facts []Fact    `json:"facts,omitempty"`
	Note  *Note     `json:"note,omitempty"`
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
	// Unconfirmed says that another sink has yet to confirm it.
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
		e.WaitsFor = e.Note.Cause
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
