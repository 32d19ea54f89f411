package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/store"
)

const ticketPrefix = "ticket."

// ErrLapsed says that this instance has been silent for so long that others may have taken its work over.
var ErrLapsed = errors.New("this instance's lease has lapsed")

// Ticket is a durable list of keys that an instance is working on. A claim that names a ticket
// is held while the ticket lists its key, and committed once it no longer does.
type Ticket struct {
	// ID is what a claim names.
	ID    string
	queue *Queue
	term  *lease.Term

	seq     uint64
	revoked bool
	// opened is seq != 0, kept apart because Put may run beside Close once the ticket is stored.
	opened bool

	mu   sync.Mutex
	keys map[string]struct{}
}

type storedTicket struct {
	Queue string   `json:"lane"`
	Keys  []string `json:"keys"`
}

// NewTicket returns a ticket that is not stored yet. Call Forget when done with it.
// Open and Close must not run at the same time.
func (q *Queue) NewTicket(keys []string) *Ticket {
	tickets := q.env.Tickets
	t := &Ticket{queue: q, term: q.env.Lease.Term(), keys: make(map[string]struct{}, len(keys))}
	for _, key := range keys {
		t.keys[key] = struct{}{}
	}
	tickets.mu.Lock()
	defer tickets.mu.Unlock()
	tickets.last++
	t.ID = q.env.Lease.Instance + "." + strconv.Itoa(tickets.last)
	tickets.own[t.ID] = t
	return t
}

// Forget gives the ticket up. If it is still stored, the sweeper recovers its keys.
func (t *Ticket) Forget() {
	tickets := t.queue.env.Tickets
	tickets.mu.Lock()
	defer tickets.mu.Unlock()
	delete(tickets.own, t.ID)
}

// Held reports whether the instance has been alive without a break since the ticket was made.
// Check it before each claim and each side effect; once it is false, ask for the remaining keys Again.
func (t *Ticket) Held() bool { return t.term.Holds() }

func (t *Ticket) lists(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, ok := t.keys[key]
	return ok
}

// write returns the write that lists the ticket's keys, but for some, and how many it lists.
func (t *Ticket) write(without []string) (store.Write, int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(without) == len(t.keys) {
		return store.Write{}, 0
	}
	keys := t.keys
	if len(without) > 0 {
		keys = maps.Clone(keys)
		for _, key := range without {
			delete(keys, key)
		}
	}
	return store.Write{Key: ticketPrefix + t.ID, Data: store.Encode(storedTicket{t.queue.home().Name, slices.Collect(maps.Keys(keys))})}, len(keys)
}

// Open stores the ticket, unless it is stored already. It must succeed before anything is sent.
func (t *Ticket) Open(ctx context.Context) error {
	_, err := t.Put(ctx)
	return err
}

// Put is Open followed by writes to the state stream, in one round trip. The ticket goes first:
// a claim whose ticket is not there looks committed.
func (t *Ticket) Put(ctx context.Context, writes ...store.Write) ([]uint64, error) {
	if !t.opened {
		if write, count := t.write(nil); count > 0 {
			seqs, err := t.queue.env.State.Put(ctx, append([]store.Write{write}, writes...)...)
			t.seq, t.opened = seqs[0], seqs[0] != 0
			return seqs[1:], err
		}
	}
	return t.queue.env.State.Put(ctx, writes...)
}

// Close commits the claims on keys, which must be distinct and still listed. If the ticket was taken
// over meanwhile, what we sent may have landed on top of something newer, so it asks to Recover them.
func (t *Ticket) Close(ctx context.Context, keys []string) error {
	t.revoked = t.revoked || t.seq != 0 && t.term.StateLost()
	if t.seq != 0 && !t.revoked {
		if err := t.narrow(ctx, keys); err != nil {
			return err
		}
	}
	if t.revoked {
		if err := t.queue.home().Enqueue(ctx, 0, recoveries(keys)...); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		delete(t.keys, key)
	}
	return nil
}

func (t *Ticket) narrow(ctx context.Context, keys []string) error {
	write, left := t.write(keys)
	if left == 0 {
		removed, err := t.queue.env.State.Delete(ctx, t.seq)
		t.revoked = err == nil && removed == 0
		return err
	}
	write.If, write.Seq = write.Key, t.seq
	seqs, err := t.queue.env.State.Put(ctx, write)
	if err != nil {
		return err
	}
	if t.revoked = seqs[0] == 0; !t.revoked {
		t.seq = seqs[0]
	}
	return nil
}

func recoveries(keys []string) []Request {
	requests := make([]Request, len(keys))
	for i, key := range keys {
		requests[i] = Request{Key: key, Reason: Recover}
	}
	return requests
}
