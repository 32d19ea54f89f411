package inbox

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/store"
)

// Whatever else decides a handler's path is stored among its steps, under a name that no step can have.
// It then shares their writes, and an instance of the first release keeps it.
const (
	mark         = "\x00"
	failureMark  = mark + "failure "
	signalMark   = mark + "signal "
	deadlineMark = mark + "deadline "
	cancelMark   = mark + "cancel"
)

var null = []byte("null")

// record is all that is stored of an event: a line of JSON, and then the event's bytes.
// When the event ends, a record with little but End replaces it, and its result takes the place of its bytes.
type record struct {
	// End is empty while the event is pending.
	End State `json:"end,omitempty"`
	// In makes the record a marker: the event is pending in that page, or else done. From is a page that it has left.
	In   string `json:"in,omitempty"`
	From string `json:"from,omitempty"`
	// Signals names those that an ended event took, so that a repeat is no error.
	Signals []string `json:"signals,omitempty"`

	// Added is in Unix microseconds.
	Added int64 `json:"added,omitempty"`
	// Message says that the bytes are a broker's message, and not the JSON of a value.
	Message bool        `json:"message,omitempty"`
	Trace   nats.Header `json:"trace,omitempty"`
	Place   *place      `json:"place,omitempty"`

	// Ticket is the claim of the instance that works on the event.
	Ticket string `json:"ticket,omitempty"`
	// Crashed says that an instance lost its claim, so the first unfinished step of each branch may have run.
	Crashed bool   `json:"crashed,omitempty"`
	Steps   []step `json:"steps,omitempty"`
	// Begun names the steps that may have run but did not finish.
	Begun []string `json:"begun,omitempty"`

	// Tries counts the calls of the handler, and Failures those that failed since the last step.
	Tries    int `json:"tries,omitempty"`
	Failures int `json:"failures,omitempty"`
	// Due is the end of a sleep, of a wait or of a retry's delay, in Unix milliseconds.
	Due int64 `json:"due,omitempty"`
	// Sleeps names the sleeps that have not ended, and Awaits the signals that have not come.
	Sleeps []string `json:"sleeps,omitempty"`
	Awaits []string `json:"awaits,omitempty"`
	// Problem is the reason in the event's waiting note.
	Problem string `json:"problem,omitempty"`
	// Untidy says that there may be a note or a dead letter that Problem does not account for.
	Untidy bool `json:"untidy,omitempty"`

	data []byte
}

// step is a finished step.
type step struct {
	Name   string          `json:"name"`
	Result json.RawMessage `json:"result"`
}

func (r *record) encode() []byte { return slices.Concat(store.Encode(r), []byte("\n"), r.data) }

func decodeRecord(stored []byte) (record, error) {
	header, data, whole := bytes.Cut(stored, []byte("\n"))
	rec := record{data: data}
	if !whole || json.Unmarshal(header, &rec) != nil {
		return record{}, errors.New("the event's record is unreadable")
	}
	return rec, nil
}

// size is at least what the event and its steps take when stored.
func (r *record) size() int {
	size := len(r.data)
	for _, s := range r.Steps {
		size += s.size()
	}
	for _, name := range r.Begun {
		size += step{Name: name}.size()
	}
	return size
}

func (s step) size() int {
	const fieldNames, escaped = 24, 6 // JSON can take six bytes for one
	return fieldNames + escaped*len(s.Name) + len(s.Result)
}

// owner returns the name of the step whose outcome this is.
func (s step) owner() string {
	if signal, taken := strings.CutPrefix(s.Name, signalMark); taken {
		return waitPrefix + signal
	}
	return strings.TrimPrefix(s.Name, failureMark)
}

func (r *record) result(name string) (json.RawMessage, bool) {
	for _, s := range r.Steps {
		if s.Name == name {
			return s.Result, true
		}
	}
	return nil, false
}

func (r *record) has(name string) bool {
	_, stored := r.result(name)
	return stored
}

// adopt adds the steps that the record does not have yet.
func (r *record) adopt(steps []step) {
	for _, s := range steps {
		if !r.has(s.Name) {
			r.Steps, r.Failures = append(r.Steps, s), 0
		}
	}
}

// settle notes that a step's outcome is known.
func (r *record) settle(name string) {
	r.Begun = slices.DeleteFunc(r.Begun, func(other string) bool { return other == name })
}

// begun reports whether the handler may have been called.
func (r *record) begun() bool { return r.Tries > 0 || r.Crashed }

// withdrawn reports whether the event was cancelled before it began. Its handler is then not called.
func (r *record) withdrawn() bool { return !r.begun() && r.has(cancelMark) }

func (r *record) markCancelled() {
	if !r.has(cancelMark) {
		r.Steps = append(r.Steps, step{cancelMark, null})
	}
}

// wakeBy has the event tried again at due, or sooner.
func (r *record) wakeBy(due time.Time) {
	if at := due.UnixMilli(); r.Due == 0 || at < r.Due {
		r.Due = at
	}
}

// pause returns the state of an event that is not due, and has not failed.
func (r *record) pause() State {
	if len(r.Awaits) > 0 {
		return Awaiting
	}
	return Sleeping
}

// signals names those that the event has taken.
func (r *record) signals() []string {
	names := slices.Clone(r.Signals)
	for _, s := range r.Steps {
		if name, ok := strings.CutPrefix(s.Name, signalMark); ok {
			names = append(names, name)
		}
	}
	return names
}

// after returns the record that an attempt leaves behind.
func (r *record) after(v verdict) record {
	if v.state.ended() {
		return record{End: v.state, Place: r.Place, Signals: r.signals(), data: v.result}
	}
	rec := *r
	rec.Ticket, rec.Untidy = "", false
	rec.Problem = clip(v.reason)
	return rec
}
