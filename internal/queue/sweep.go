package queue

import (
	"context"
	"slices"
	"strings"
	"sync"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/lease"
	"github.com/ratchet/ratchet/internal/store"
)

// Tickets knows which claims are held, and recovers those of dead instances.
type Tickets struct {
	state  *store.Stream
	lease  *lease.Lease
	queues map[string]*Queue

	mu   sync.Mutex
	own  map[string]*Ticket
	last int
	// listing is the tickets that were open at the last sweep. It answers for all older claims.
	listing store.Listing
}

// NewTickets returns an engine's tickets.
func NewTickets(state *store.Stream, l *lease.Lease) *Tickets {
	return &Tickets{state: state, lease: l, queues: map[string]*Queue{}, own: map[string]*Ticket{}}
}

// Claim is a stored record that names a ticket.
type Claim struct {
	Key, Ticket string
	// Seq is the record's sequence in the state stream, or 0 if it is stored elsewhere.
	Seq uint64
}

// Held reports, for each claim, whether its ticket still lists its key.
func (ts *Tickets) Held(ctx context.Context, claims []Claim) ([]bool, error) {
	held := make([]bool, len(claims))
	unknown := map[string][]int{}
	var keys []string
	ts.mu.Lock()
	for i, claim := range claims {
		if strings.HasPrefix(claim.Ticket, ts.lease.Instance) {
			held[i] = ts.own[claim.Ticket] != nil && ts.own[claim.Ticket].lists(claim.Key)
		} else if claim.Ticket != "" && !ts.closedBySweep(claim) {
			key := ticketPrefix + claim.Ticket
			if unknown[key] == nil {
				keys = append(keys, key)
			}
			unknown[key] = append(unknown[key], i)
		}
	}
	ts.mu.Unlock()

	entries, err := ts.state.GetFresh(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Seq == 0 {
			continue
		}
		var ticket storedTicket
		_ = json.Unmarshal(entry.Data, &ticket) // one that is unreadable holds nothing
		slices.Sort(ticket.Keys)
		for _, i := range unknown[entry.Key] {
			_, held[i] = slices.BinarySearch(ticket.Keys, claims[i].Key)
		}
	}
	return held, nil
}

func (ts *Tickets) closedBySweep(claim Claim) bool {
	if claim.Seq == 0 || claim.Seq > ts.listing.Through || ts.listing.Generation != ts.state.Generation() {
		return false
	}
	return !slices.ContainsFunc(ts.listing.Keys, func(key string) bool { return key[len(ticketPrefix):] == claim.Ticket })
}

// List notes which tickets are open, so that Held need not ask about older claims.
func (ts *Tickets) List(ctx context.Context) ([]string, error) {
	listing, err := ts.state.List(ctx, ticketPrefix+"*.*")
	if err != nil {
		return nil, err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.listing = listing
	return listing.Keys, nil
}

// Sweep recovers the tickets of instances that have fallen silent, and our own forgotten ones.
// Sweeping a live instance by mistake costs only duplicates: its Close fails, and it recovers the keys too.
func (ts *Tickets) Sweep(ctx context.Context) error {
	open, err := ts.List(ctx)
	// After an outage of NATS every heartbeat is old. Give the others the time that we needed.
	if term := ts.lease.Term(); err != nil || !term.Holds() || term.Age() < ts.lease.Interval() {
		return err
	}
	beats, err := ts.lease.Heartbeats(ctx)
	if err != nil {
		return err
	}
	alive := map[string]bool{}
	var stale []uint64
	for _, beat := range beats {
		if alive[beat.Instance] = beat.Alive; !beat.Alive {
			stale = append(stale, beat.Seq)
		}
	}
	for _, key := range open {
		id := strings.TrimPrefix(key, ticketPrefix)
		if owner, _, _ := strings.Cut(id, "."); ts.orphaned(id, owner, alive[owner]) {
			if err := ts.recover(ctx, id); err != nil {
				return err
			}
		}
	}
	_, err = ts.state.Delete(ctx, stale...)
	return err
}

func (ts *Tickets) orphaned(id, owner string, alive bool) bool {
	if owner != ts.lease.Instance {
		return !alive
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.own[id] == nil
}

func (ts *Tickets) recover(ctx context.Context, id string) error {
	entries, err := ts.state.GetFresh(ctx, ticketPrefix+id)
	if err != nil || entries[0].Seq == 0 {
		return err
	}
	var ticket storedTicket
	if json.Unmarshal(entries[0].Data, &ticket) != nil {
		_, err = ts.state.Delete(ctx, entries[0].Seq) // its messages were never acknowledged
		return err
	}
	q := ts.queues[ticket.Queue]
	if q == nil {
		return nil // left for an instance that has this queue
	}
	if q.Abandon != nil {
		if err := q.Abandon(ctx, id, ticket.Keys); err != nil {
			return err
		}
	}
	if err := q.Enqueue(ctx, 0, recoveries(ticket.Keys)...); err != nil {
		return err
	}
	q.env.Log.Info("took over unfinished work", "queue", q.Name, "ticket", id, "keys", len(ticket.Keys))
	_, err = ts.state.Delete(ctx, entries[0].Seq)
	return err
}
