package inbox

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"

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
	changes group[change]
	// share is how many bytes of lines an event may have, and used how many it has, by its place in the batch.
	share int
	used  []int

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
	j := &journal{used: make([]int, count), lines: make([][]byte, count)}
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
		return w.queue.Persist(ctx, func() error {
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

// keepStep makes the task's newest step durable. It reports false if the event is no longer ours.
func (b *batch) keepStep(ctx context.Context, t *task) bool {
	j, index := b.journal, t.item.Index
	if newest := t.Steps[len(t.Steps)-1]; len(newest.Result) < j.share && b.Ticket.Held() {
		if line := journalLine(t.key, newest); j.used[index]+len(line) <= j.share {
			j.used[index] += len(line)
			// While the lease holds, nobody has read the journal yet to take the event over.
			if j.changes.commit(ctx, change{index, line}) == nil && b.Ticket.Held() {
				return true
			}
		}
	}
	return b.save(ctx, &t.event) == nil && t.seq != 0
}

// drop removes the lines of tasks, whose records have been written.
func (j *journal) drop(ctx context.Context, tasks []*task) error {
	var changes []change
	for _, t := range tasks {
		if j.used[t.item.Index] > 0 {
			changes = append(changes, change{index: t.item.Index})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return j.changes.commit(ctx, changes...)
}

// abandon frees the events that a dead instance's ticket has claimed, with the steps in its journal.
func (w *worker) abandon(ctx context.Context, ticket string, keys []string) error {
	entries, err := w.stream.GetFresh(ctx, w.journalKey(ticket))
	if err != nil {
		return err
	}
	steps := map[string][]step{}
	for line := range bytes.Lines(entries[0].Data) {
		fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(" "), 3)
		if len(fields) != 3 {
			return fmt.Errorf("journal %s is unreadable", ticket)
		}
		name, err := url.QueryUnescape(string(fields[1]))
		if err != nil {
			return fmt.Errorf("journal %s is unreadable: %w", ticket, err)
		}
		steps[string(fields[0])] = append(steps[string(fields[0])], step{name, fields[2]})
	}
	for part := range slices.Chunk(keys, 64) { // their sizes are not known
		if err := w.free(ctx, ticket, part, steps); err != nil {
			return err
		}
	}
	if entries[0].Seq != 0 {
		_, err = w.stream.Delete(ctx, entries[0].Seq)
	}
	return err
}

func (w *worker) free(ctx context.Context, ticket string, keys []string, steps map[string][]step) error {
	events, err := w.read(ctx, keys...)
	if err != nil {
		return err
	}
	var writes []store.Write
	for _, e := range events {
		if e.Ticket != ticket {
			continue
		}
		for _, s := range steps[e.key] {
			if _, known := e.result(s.Name); !known {
				e.Steps, e.Failures = append(e.Steps, s), 0
			}
		}
		e.Ticket, e.Crashed, e.Untidy = "", true, true
		writes = append(writes, w.write(&e))
	}
	seqs, err := w.stream.Put(ctx, writes...)
	if err == nil && slices.Contains(seqs, 0) {
		return w.free(ctx, ticket, keys, steps) // the owner or another sweeper wrote first
	}
	return err
}
