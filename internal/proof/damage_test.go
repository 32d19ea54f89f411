package proof

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/internal/retry"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/wire"
	"github.com/ratchet/ratchet/ratchettest"
)

// troubleStore has one store fail in its own way, whatever the others do.
func (c *chaos) troubleStore() {
	s, late := oneOf(c.random, c.stores...), time.Duration(c.random.IntN(200))*time.Millisecond
	switch chance := c.random.IntN(6); {
	// That a send was in doubt is lost with the state, and only a store with versions is safe then.
	case chance < 3 && (!c.losesState || s.kind == versioned):
		c.note("%s applies changes %s late", s.name, late)
		s.applyLate(1+chance, late)
	case chance == 3:
		c.note("%s is down", s.name)
		s.setTrouble(func(context.Context, ratchet.Change) error { return syscall.ECONNREFUSED })
	default:
		c.note("%s is healthy", s.name)
		s.setTrouble(nil)
	}
}

// damage does something behind the engines' back. It may fail, in a change of leader.
func (c *chaos) damage() {
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
	defer cancel()
	key := fmt.Sprint("book.b", c.random.IntN(8))
	switch chance := c.random.IntN(8); {
	case chance == 0:
		c.note("the jobs are purged: %v", c.purge(ctx, jobsStream))
	case chance == 1:
		c.note("the jobs stream is deleted: %v", c.js.DeleteStream(ctx, jobsStream))
	case chance == 2:
		c.note("an event is stolen: %v", c.steal(ctx))
	case chance == 3:
		c.note("the directory's names change")
		c.rename()
	case !c.losesState:
		c.note("%s expires", key)
		c.expire(key)
	case chance < 6:
		c.note("the state is purged: %v", c.purge(ctx, stateStream))
	default:
		c.note("the state stream is deleted: %v", c.js.DeleteStream(ctx, stateStream))
	}
}

func (w *world) purge(ctx context.Context, name string, opts ...jetstream.StreamPurgeOpt) error {
	stream, err := w.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, opts...)
}

// expire takes a key away with no tombstone.
func (w *world) expire(key string) {
	w.t.Helper()
	w.forget(key)
	w.purged.Store(true)
	ratchettest.Eventually(w.t, func() error {
		ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
		defer cancel()
		return w.purge(ctx, sourceStream, jetstream.WithPurgeSubject(revision(key, nil).Subject))
	})
}

// steal takes an event from the consumer, as the nats command's "consumer next" does.
func (w *world) steal(ctx context.Context) error {
	consumer, err := w.js.Consumer(ctx, sourceStream, program)
	if err != nil {
		return err
	}
	batch, err := consumer.FetchNoWait(1)
	if err != nil {
		return err
	}
	for event := range batch.Messages() {
		return event.DoubleAck(ctx)
	}
	return errors.New("there was none")
}

// rename changes every value of the directory. The instances are told once all faults are over.
func (c *chaos) rename() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renamed += "+"
}

func (w *world) ledger() (ledger audit.Ledger, _ error) {
	client := wire.New(w.js.Conn())
	defer client.Close()
	entries, err := store.Own(w.js, client, stateStream, statePrefix).GetFresh(w.t.Context(), "audit")
	if err != nil {
		return ledger, err
	}
	return ledger, json.Unmarshal(entries[0].Data, &ledger)
}

// awaitPass waits for a whole pass of the audit that begins after the call, and returns it.
func (w *world) awaitPass() (pass audit.Pass) {
	w.t.Helper()
	began := time.Now()
	ratchettest.Eventually(w.t, func() error {
		ledger, err := w.ledger()
		if err == nil && ledger.Last != nil && ledger.Last.Began.After(began) {
			pass = *ledger.Last
			return nil
		}
		// The rest after a pass grows with the load on the machine.
		if err == nil && len(ledger.Passes) == 0 {
			err = w.bringPassForward()
		}
		return errors.Join(err, fmt.Errorf("no pass has ended: %+v", ledger.Passes))
	})
	return pass
}

// capRests keeps the audit's rests short until the test ends. They grow with the load on the machine.
func (w *world) capRests() {
	const longest = 5 * time.Second
	var watching sync.WaitGroup
	w.t.Cleanup(watching.Wait)
	watching.Go(func() {
		for retry.Sleep(w.t.Context(), time.Second) {
			if ledger, err := w.ledger(); err == nil && len(ledger.Passes) == 0 && ledger.Last != nil && time.Since(ledger.Last.Ended) > longest {
				_ = w.bringPassForward() // the next look tries again
			}
		}
	})
}

func (w *world) bringPassForward() error {
	client := wire.New(w.js.Conn())
	defer client.Close()
	state := store.Own(w.js, client, stateStream, statePrefix)
	entries, err := state.GetFresh(w.t.Context(), "audit")
	if err != nil {
		return err
	}
	var ledger audit.Ledger
	if err := json.Unmarshal(entries[0].Data, &ledger); err != nil {
		return err
	}
	ledger.Next = time.Now()
	_, err = state.Put(w.t.Context(), store.Write{Key: "audit", Data: store.Encode(ledger), If: "audit", Seq: entries[0].Seq})
	return err
}
