package inbox

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// journalFrom is the smallest batch for which a journal saves more writes than it costs.
	journalFrom = 4
	// journalShare bounds one event's lines, since every write of the journal repeats them.
	journalShare = 1024
)

// journal stores the finished steps of a batch's events in one message, so that a write is paid for a
// batch and not for a step. Each line is an event's key, a step's name and its result. An event's lines are dropped
// when its record is next written, and abandon moves them there if the instance dies first.
type journal struct {
	ticket  *queue.Ticket
	changes group[change]
	// share is how many bytes of lines an event may have, and used how many it has, by its place in the batch.
	share int
	used  []atomic.Int64

	// Only the flush uses these.
	lines [][]byte
	seq   uint64
}

// change adds a line to an event's lines, or drops them if there is none.
type change struct {
	index int
	line  []byte
}

func (w *worker) journalKey(ticket string) string { return w.name + ".journal." + ticket }

func (w *worker) newJournal(ctx context.Context, b *queue.Batch) *journal {
	count := len(b.Items)
	j := &journal{ticket: b.Ticket, used: make([]atomic.Int64, count), lines: make([][]byte, count)}
	if count >= journalFrom {
		j.share = min(journalShare, w.maxPayload()/2/count)
	}
	j.changes.flush = func(changes []change) error {
		for _, c := range changes {
			if j.lines[c.index] = append(j.lines[c.index], c.line...); c.line == nil {
				j.lines[c.index] = nil
			}
		}
		write := store.Write{Key: w.journalKey(b.Ticket.ID), Data: slices.Concat(j.lines...)}
		return w.persist(ctx, func() error {
			if len(write.Data) == 0 {
				_, err := w.stream.Delete(ctx, j.seq)
				return err
			}
			seqs, err := w.stream.Put(ctx, write)
			j.seq = seqs[0]
			return err
		})
	}
	return j
}

// journalLine relies on a result being compact JSON, which has no line break.
func journalLine(key string, s step) []byte {
	return []byte(key + " " + url.QueryEscape(s.Name) + " " + string(s.Result) + "\n")
}

// add makes a step durable. If it reports false, the step has to go into its event's record.
func (j *journal) add(ctx context.Context, t *task, s step) bool {
	if len(s.Result) >= j.share || !j.ticket.Held() {
		return false
	}
	line := journalLine(t.item.Key, s)
	// While the lease holds, nobody has read the journal yet to take the event over.
	return j.used[t.item.Index].Add(int64(len(line))) <= int64(j.share) &&
		j.changes.commit(ctx, change{t.item.Index, line}) == nil && j.ticket.Held()
}

// drop removes the lines of tasks, whose records have been written.
func (j *journal) drop(ctx context.Context, tasks []*task) error {
	var changes []change
	for _, t := range tasks {
		if j.used[t.item.Index].Load() > 0 {
			changes = append(changes, change{index: t.item.Index})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return j.changes.commit(ctx, changes...)
}

// readJournal returns a ticket's steps by event, and the journal's sequence.
func (w *worker) readJournal(ctx context.Context, ticket string) (map[string][]step, uint64, error) {
	entries, err := w.stream.GetFresh(ctx, w.journalKey(ticket))
	if err != nil {
		return nil, 0, err
	}
	steps := map[string][]step{}
	for line := range bytes.Lines(entries[0].Data) {
		fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(" "), 3)
		if len(fields) != 3 {
			return nil, 0, fmt.Errorf("journal %s is unreadable", ticket)
		}
		name, err := url.QueryUnescape(string(fields[1]))
		if err != nil {
			return nil, 0, fmt.Errorf("journal %s is unreadable: %w", ticket, err)
		}
		steps[string(fields[0])] = append(steps[string(fields[0])], step{name, fields[2]})
	}
	return steps, entries[0].Seq, nil
}

// abandon frees the events that a dead instance's ticket has claimed, with the steps in its journal.
func (w *worker) abandon(ctx context.Context, ticket string, keys []string) error {
	steps, seq, err := w.readJournal(ctx, ticket)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasPrefix(key, pagePrefix) })
	for part := range slices.Chunk(keys, unsizedRead) {
		events, err := w.free(ctx, ticket, part, steps)
		if err != nil {
			return err
		}
		// An event whose marker has expired is still in its page, and will want its steps.
		if slices.ContainsFunc(events, func(e event) bool { return e.seq == 0 && steps[e.key] != nil }) {
			seq = 0
		}
	}
	if seq != 0 {
		_, err = w.stream.Delete(ctx, seq)
	}
	return err
}

// free returns the events as it found them.
func (w *worker) free(ctx context.Context, ticket string, keys []string, steps map[string][]step) ([]event, error) {
	events, err := w.read(ctx, keys...)
	if err != nil {
		return nil, err
	}
	var claimed, moved []*event
	for _, e := range events {
		if e.From != "" {
			moved = append(moved, &event{key: e.key, page: e.From}) // it may have died between the two writes
		}
		if e.Ticket == ticket {
			e.adopt(steps[e.key])
			e.Ticket, e.Crashed, e.Untidy = "", true, true
			claimed = append(claimed, &e)
		}
	}
	if err := w.save(ctx, claimed...); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(claimed, func(e *event) bool { return e.seq == 0 }) {
		return w.free(ctx, ticket, keys, steps) // the owner or another sweeper wrote first
	}
	return events, w.unpage(ctx, moved)
}
