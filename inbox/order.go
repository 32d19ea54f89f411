package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

// place puts an event in the queue of its key. A queue is a set of empty entries whose names sort by
// version, and a turn, which names the entry of the event that has started. An event whose turn has not come
// has no ask: the one before it makes that when it ends.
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

func (w *worker) queueKey(key string) string { return w.name + ".queue." + key + "." }
func (w *worker) turnKey(key string) string  { return w.name + ".turn." + key }

func (w *worker) entryKey(e *event) string {
	// Flipping the sign bit makes negative versions sort first.
	return fmt.Sprintf("%s%016x%014x.%s", w.queueKey(e.Place.Key), uint64(e.Place.Version)^1<<63, e.Added, e.key) //nolint:gosec // as above
}

func eventOf(entry string) string { return entry[strings.LastIndexByte(entry, '.')+1:] }

// queueUp puts those of events that have a key in their queues. It is safe to repeat.
func (w *worker) queueUp(ctx context.Context, events []*event) error {
	var writes []store.Write
	for _, e := range events {
		if e.Place != nil {
			writes = append(writes, store.Write{Key: w.entryKey(e)})
		}
	}
	_, err := w.stream.Put(ctx, writes...)
	return err
}

// front returns the entry that has the key's turn, or else the one that should take it, or else "".
// On the way it clears out the entries of events that have ended.
func (w *worker) front(ctx context.Context, key string) (entry string, hasTurn bool, err error) {
	for {
		turn, err := w.stream.GetFresh(ctx, w.turnKey(key))
		if err != nil {
			return "", false, err
		}
		if entry, hasTurn = string(turn[0].Data), turn[0].Seq != 0; !hasTurn {
			queue, err := w.stream.List(ctx, w.queueKey(key)+">")
			if err != nil || len(queue.Keys) == 0 {
				return "", false, err
			}
			entry = queue.Keys[0]
		}
		// The entry is read before its event, so the delete misses it if a replay has queued the event again.
		queued, err := w.stream.GetFresh(ctx, entry)
		if err != nil {
			return "", false, err
		}
		events, err := w.read(ctx, eventOf(entry))
		if err != nil {
			return "", false, err
		}
		if e := &events[0]; e.pending() && e.Place != nil && w.entryKey(e) == entry {
			return entry, hasTurn, nil
		}
		stale := slices.DeleteFunc([]uint64{queued[0].Seq, turn[0].Seq}, func(seq uint64) bool { return seq == 0 })
		if _, err := w.stream.Delete(ctx, stale...); err != nil {
			return "", false, err
		}
	}
}

// eachKey calls f with the tasks of each key, several keys at a time, until it works. It fails only when ctx ends.
func (b *batch) eachKey(ctx context.Context, tasks []*task, f func(key string, tasks []*task) error) error {
	byKey := map[string][]*task{}
	for _, t := range tasks {
		byKey[t.Place.Key] = append(byKey[t.Place.Key], t)
	}
	var keys errgroup.Group
	keys.SetLimit(64)
	for key, tasks := range byKey {
		keys.Go(func() error { return b.queue.Persist(ctx, func() error { return f(key, tasks) }) })
	}
	return keys.Wait()
}

// takeTurns returns those of tasks that have no key or whose turn it is.
func (b *batch) takeTurns(ctx context.Context, tasks []*task) ([]*task, error) {
	var ready, keyed []*task
	var events []*event
	for _, t := range tasks {
		if t.Place == nil {
			ready = append(ready, t)
		} else {
			keyed, events = append(keyed, t), append(events, &t.event)
		}
	}
	// An event may be missing from its queue after a crash or a replay, and would then never be woken.
	if err := b.queue.Persist(ctx, func() error { return b.queueUp(ctx, events) }); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err := b.eachKey(ctx, keyed, func(key string, tasks []*task) error {
		t, err := b.takeTurn(ctx, key, tasks)
		if t != nil {
			mu.Lock()
			defer mu.Unlock()
			ready = append(ready, t)
		}
		return err
	})
	return ready, err
}

func (b *batch) takeTurn(ctx context.Context, key string, tasks []*task) (*task, error) {
	for {
		entry, hasTurn, err := b.front(ctx, key)
		if err != nil || entry == "" {
			return nil, err
		}
		i := slices.IndexFunc(tasks, func(t *task) bool { return t.key == eventOf(entry) })
		switch {
		case i >= 0 && hasTurn:
			return tasks[i], nil
		case hasTurn:
			return nil, nil
		case i < 0:
			tasks[0].item.Again(0, queue.Request{Key: eventOf(entry)})
			return nil, nil
		}
		seqs, err := b.stream.Put(ctx, store.Write{Key: b.turnKey(key), If: b.turnKey(key), Data: []byte(entry)})
		if err != nil {
			return nil, err
		}
		if seqs[0] != 0 {
			return tasks[i], nil
		}
	}
}

// passTurns wakes the next event of each key whose event has ended, and then lets that one's record expire.
func (b *batch) passTurns(ctx context.Context, tasks []*task) error {
	ended := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.seq == 0 || t.End == "" || t.Place == nil })
	if err := b.eachKey(ctx, ended, func(key string, _ []*task) error {
		entry, hasTurn, err := b.front(ctx, key)
		if err != nil || entry == "" || hasTurn {
			return err
		}
		return b.queue.Enqueue(ctx, 0, queue.Request{Key: eventOf(entry)})
	}); err != nil {
		return err
	}
	events := make([]*event, len(ended))
	for i, t := range ended {
		t.Place, events[i] = nil, &t.event
	}
	return b.save(ctx, events...)
}
