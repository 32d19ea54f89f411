package inbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/internal/store"
)

// How an event ended. A record without an end is pending.
const (
	done = "done"
	dead = "dead"
)

// record is all that is stored of an event: a line of JSON, and then the event's bytes.
// When the event ends, a record with nothing but End replaces it.
type record struct {
	End string `json:"end,omitempty"`
	// Added is in Unix microseconds.
	Added int64 `json:"added,omitempty"`
	// Message says that the bytes are a broker's message, and not the JSON of a value.
	Message bool        `json:"message,omitempty"`
	Trace   nats.Header `json:"trace,omitempty"`
	Place   *place      `json:"place,omitempty"`

	// Ticket is the claim of the instance that works on the event.
	Ticket string `json:"ticket,omitempty"`
	// Crashed says that an instance lost its claim, so the first unfinished step may have run.
	Crashed bool   `json:"crashed,omitempty"`
	Steps   []step `json:"steps,omitempty"`
	// Begun names the steps that may have run but did not finish.
	Begun []string `json:"begun,omitempty"`

	// Tries counts the calls of the handler that have returned, and Failures those that failed since the last step.
	Tries    int `json:"tries,omitempty"`
	Failures int `json:"failures,omitempty"`
	// Due is the end of a sleep or of a retry's delay, in Unix milliseconds.
	Due int64 `json:"due,omitempty"`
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

func (r *record) result(name string) (json.RawMessage, bool) {
	for _, s := range r.Steps {
		if s.Name == name {
			return s.Result, true
		}
	}
	return nil, false
}

// event is a record as it was read or last written.
type event struct {
	// key is the token of the event's ID, and its key in the queue.
	key string
	// seq is 0 when nothing is stored.
	seq uint64
	record
}

func (e *event) pending() bool { return e.seq != 0 && e.End == "" }

func (w *worker) recordKey(key string) string { return w.name + ".event." + key }

// read returns the events of keys, which must be distinct.
func (w *worker) read(ctx context.Context, keys ...string) ([]event, error) {
	recordKeys := make([]string, len(keys))
	for i, key := range keys {
		recordKeys[i] = w.recordKey(key)
	}
	entries, err := w.stream.GetFresh(ctx, recordKeys...)
	if err != nil {
		return nil, err
	}
	events := make([]event, len(keys))
	for i, entry := range entries {
		if events[i] = (event{key: keys[i], seq: entry.Seq}); entry.Seq != 0 {
			if events[i].record, err = decodeRecord(entry.Data); err != nil {
				// Someone else wrote it. As a message it fails to decode, and so it becomes a dead letter.
				events[i].record = record{Message: true, data: entry.Data}
			}
		}
	}
	return events, nil
}

func (w *worker) write(e *event) store.Write {
	write := store.Write{Key: w.recordKey(e.key), Data: e.encode(), Seq: e.seq}
	write.If = write.Key
	// An ended event that still has its place must not expire: it is all that tells others to move up.
	if e.End != "" && e.Place == nil {
		write.TTL = w.retention
	}
	return write
}

// save writes events by compare-and-set, and fails only when ctx ends. An event that has changed
// in the stream meanwhile is not written, and its seq becomes 0.
func (w *worker) save(ctx context.Context, events ...*event) error {
	writes := make([]store.Write, len(events))
	for i, e := range events {
		writes[i] = w.write(e)
	}
	unsure := false
	return w.queue.Persist(ctx, func() error {
		seqs, err := w.stream.Put(ctx, writes...)
		if unsure = unsure || err != nil; err == nil && unsure {
			err = w.findOwn(ctx, writes, seqs)
		}
		if err != nil {
			return fmt.Errorf("inbox %s: %w", w.name, err)
		}
		for i, e := range events {
			e.seq = seqs[i]
		}
		return nil
	})
}

// findOwn fills in the sequences of writes that conflict with an earlier try of themselves, whose reply was lost.
func (w *worker) findOwn(ctx context.Context, writes []store.Write, seqs []uint64) error {
	keys := make([]string, len(writes))
	for i, write := range writes {
		keys[i] = write.Key
	}
	entries, err := w.stream.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		if seqs[i] == 0 && bytes.Equal(entry.Data, writes[i].Data) {
			seqs[i] = entry.Seq
		}
	}
	return nil
}
