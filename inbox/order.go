package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// place puts an event in the line of its key. A line is a set of empty entries whose names sort by version,
// and a turn, which names the entry of the event that has started. An event whose turn has not come has no request.
// While there is a turn, someone will pass it on, and whoever deletes it looks at the line again afterwards.
type place struct {
	// Key is a hash, since the key may be personal data.
	Key     string `json:"key"`
	Version int64  `json:"version"`
}

func newPlace(key string, version int64) *place {
	if key == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(key))
	return &place{Key: hex.EncodeToString(sum[:16]), Version: version}
}

func (w *worker) linePrefix(key string) string { return w.name + ".queue." + key + "." }
func (w *worker) turnKey(key string) string    { return w.name + ".turn." + key }

func (w *worker) entryKey(e *event) string {
	// Flipping the sign bit makes negative versions sort first.
	return fmt.Sprintf("%s%016x%014x.%s", w.linePrefix(e.Place.Key), uint64(e.Place.Version)^1<<63, e.Added, e.key) //nolint:gosec // as above
}

func (w *worker) standsAt(e *event, entry string) bool {
	return e.pending() && e.Place != nil && w.entryKey(e) == entry
}

// lineUp puts events, which have places, in their lines. It is safe to repeat.
func (w *worker) lineUp(ctx context.Context, events []*event) error {
	_, err := w.stream.Put(ctx, mapped(events, func(e *event) store.Write { return store.Write{Key: w.entryKey(e)} })...)
	return err
}

// join lines up new events, and returns the requests that start the lines which have no turn.
func (w *worker) join(ctx context.Context, events []*event) ([]queue.Request, error) {
	if len(events) == 0 {
		return nil, nil
	}
	if err := w.lineUp(ctx, events); err != nil {
		return nil, err
	}
	at := map[string]int{}
	var firsts []*event
	for _, e := range events {
		if i, known := at[e.Place.Key]; !known {
			at[e.Place.Key], firsts = len(firsts), append(firsts, e)
		} else if e.Place.Version < firsts[i].Place.Version {
			firsts[i] = e
		}
	}
	turns, err := w.stream.GetFresh(ctx, mapped(firsts, func(e *event) string { return w.turnKey(e.Place.Key) })...)
	if err != nil {
		return nil, err
	}
	var requests []queue.Request
	for i, e := range firsts {
		if turns[i].Seq == 0 {
			requests = append(requests, requestFor(e, queue.Look))
		}
	}
	return requests, nil
}

// takeTurns returns those of ready that need no turn or have it. It also moves on each line that a request
// of tasks asks it to. It fails only when ctx ends.
func (b *batch) takeTurns(ctx context.Context, tasks, ready []*task) ([]*task, error) {
	var keys []string
	for _, t := range tasks {
		if request, ok := t.request(reasonTurn); ok {
			keys = append(keys, string(request.Data))
		}
	}
	var unsure []*event
	known := map[string]*event{}
	for _, t := range ready {
		if !t.needsTurn() {
			continue
		}
		keys, known[t.key] = append(keys, t.Place.Key), &t.event
		// It may be missing from its line after a crash or a replay, and would then never be woken.
		if !t.asked(reasonTurn) {
			unsure = append(unsure, &t.event)
		}
	}
	if len(keys) == 0 {
		return ready, nil
	}
	var holders map[string]holder
	if err := b.persist(ctx, func() (err error) {
		if err = b.lineUp(ctx, unsure); err != nil {
			return err
		}
		if holders, err = b.advance(ctx, keys, known); err != nil {
			return err
		}
		return b.queue.Enqueue(ctx, 0, wakes(holders, known)...)
	}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ready, func(t *task) bool {
		return t.needsTurn() && holders[t.Place.Key].entry != b.entryKey(&t.event)
	}), nil
}

func (t *task) needsTurn() bool { return t.Place != nil && !t.withdrawn() }

// wakes returns the requests for the holders that nothing else may be about to start.
func wakes(holders map[string]holder, starting map[string]*event) (requests []queue.Request) {
	for _, h := range holders {
		if h.idle && starting[h.request.Key] == nil {
			requests = append(requests, h.request)
		}
	}
	return requests
}

// passTurns moves on the lines of the tasks that have ended. It fails only when ctx ends.
func (b *batch) passTurns(ctx context.Context, tasks []*task) error {
	var entries, keys []string
	var requests []queue.Request
	for _, t := range tasks {
		if t.seq == 0 || t.End == "" || t.Place == nil {
			continue
		}
		// The next that is known needs no read here: its claim looks for a lower one, and takes the turn.
		if next := b.lines.leave(t.Place.Key, t.entry); next != "" {
			requests = append(requests, queue.Request{Key: lastToken(next), Reason: reasonTurn, Data: []byte(t.Place.Key), Token: t.kibibytes()})
		} else {
			keys = append(keys, t.Place.Key)
		}
		if t.entry != "" {
			entries = append(entries, t.entry)
		}
	}
	if len(requests)+len(keys) == 0 {
		return nil
	}
	return b.persist(ctx, func() error {
		if err := b.queue.Enqueue(ctx, 0, requests...); err != nil {
			return err
		}
		if err := b.remove(ctx, entries...); err != nil {
			return err
		}
		return b.moveOn(ctx, keys)
	})
}

// moveOn makes sure that each key's line is empty or has an event under way.
func (w *worker) moveOn(ctx context.Context, keys []string) error {
	holders, err := w.advance(ctx, keys, nil)
	if err != nil {
		return err
	}
	return w.queue.Enqueue(ctx, 0, wakes(holders, nil)...)
}
