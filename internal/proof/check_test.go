package proof

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

func keyOf(m ratchettest.Message) string {
	_, key, _ := strings.Cut(m.Subject, ".")
	return key
}

// held is what a sink holds now, by source key.
func held(sink *ratchettest.Sink) map[string]string {
	documents := map[string]string{}
	for _, m := range sink.Applied() {
		documents[keyOf(m)] = string(m.Data)
	}
	maps.DeleteFunc(documents, func(_, document string) bool { return document == gone })
	return documents
}

// history is every message for a key that a sink applied.
func history(sink *ratchettest.Sink, key string) (documents []string) {
	for _, m := range sink.Applied() {
		if keyOf(m) == key {
			documents = append(documents, string(m.Data))
		}
	}
	return documents
}

func (w *world) wanted() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.documents()
}

// inStep compares both sinks and the markers with the catalogue.
func (w *world) inStep() error {
	want := w.wanted()
	if err := errors.Join(differences("the index", held(w.index), want), differences("the access store", held(w.access), want)); err != nil {
		return err
	}
	for _, s := range w.stores {
		if err := differences("the store "+s.name, s.documents(), want); err != nil {
			return err
		}
	}
	markers, err := w.liveMarkers()
	if err != nil {
		return err
	}
	for key := range want {
		want[key] = "1"
	}
	return differences("the marker bucket", markers, want)
}

func (w *world) liveMarkers() (map[string]string, error) {
	client := wire.New(w.js.Conn())
	defer client.Close()
	bucket := store.Bucket(w.js, client, markerBucket)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	listing, err := bucket.List(ctx, ">")
	if err != nil {
		return nil, err
	}
	entries, err := bucket.Get(ctx, listing.Keys...)
	markers := map[string]string{}
	for _, entry := range entries {
		if string(entry.Data) != "!del" {
			markers[entry.Key] = string(entry.Data)
		}
	}
	return markers, err
}

// converge waits until downstream is what the newest source records say.
func (w *world) converge() {
	w.t.Helper()
	ratchettest.Eventually(w.t, w.inStep)
}

// arrive waits for some keys only, while others may be behind.
func (w *world) arrive(keys ...string) {
	w.t.Helper()
	ratchettest.Eventually(w.t, func() error {
		want, index, access := w.wanted(), held(w.index), held(w.access)
		for _, key := range keys {
			if index[key] != want[key] || access[key] != want[key] {
				return fmt.Errorf("%s is %q and %q downstream, want %q", key, index[key], access[key], want[key])
			}
		}
		return nil
	})
}

// acknowledged reports whether the consumer has nothing left to deliver and nothing in flight.
func (w *world) acknowledged() error {
	info, err := w.consumer()
	if err != nil {
		return err
	}
	// On NATS 2.11, an event whose key is purged in flight stays pending and redelivered, though it is gone.
	if w.purged.Load() && strings.HasPrefix(w.js.Conn().ConnectedServerVersion(), "2.11.") {
		info.NumAckPending -= info.NumRedelivered
	}
	if info.NumPending > 0 || info.NumAckPending > 0 {
		err = fmt.Errorf("%d events are undelivered and %d unacknowledged", info.NumPending, info.NumAckPending)
	}
	return err
}

// drain waits until every event is acknowledged and downstream is right.
func (w *world) drain() {
	w.t.Helper()
	ratchettest.Eventually(w.t, func() error {
		if err := w.acknowledged(); err != nil {
			return err
		}
		return w.inStep()
	})
}

// neverBackwards fails the test if a sink applied an edition of a record after a higher one.
func (w *world) neverBackwards() {
	w.t.Helper()
	for _, sink := range []*ratchettest.Sink{w.index, w.access} {
		newest := map[string]int{}
		for _, m := range sink.Applied() {
			first, _, _ := strings.Cut(string(m.Data), " ")
			edition, err := strconv.Atoi(first)
			if err != nil {
				continue // a removal
			}
			if edition < newest[m.Subject] {
				w.t.Fatalf("%s went back from edition %d to %d", m.Subject, newest[m.Subject], edition)
			}
			newest[m.Subject] = edition
		}
	}
}

// await waits for a fault to strike.
func (w *world) await(what string, struck <-chan struct{}) {
	w.t.Helper()
	ratchettest.Until(w.t, what, func() bool { return queue.Closed(struck) })
}

// quiet reports whether downstream is right, and no event, ticket or job for a key is left that could change it.
func (w *world) quiet() error {
	if err := w.acknowledged(); err != nil {
		return err
	}
	client := wire.New(w.js.Conn())
	defer client.Close()
	for stream, filter := range map[string]string{stateStream: statePrefix + "ticket.>", jobsStream: jobsPrefix + "*.asks.>"} {
		listing, err := store.Own(w.js, client, stream, "").List(w.t.Context(), filter)
		if err != nil {
			return err
		}
		if len(listing.Keys) > 0 {
			return errors.Join(fmt.Errorf("%s is still open", listing.Keys[0]), w.inStep())
		}
	}
	return w.inStep()
}
