package inbox

import (
	"bytes"
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// unsizedRead is how many values are read at once whose sizes are not known.
const unsizedRead = 64

// event is a record as it was read or last written.
type event struct {
	// key is the token of the event's ID, and its key in the queue.
	key string
	// seq is that of its record, or of its marker. It is 0 when nothing is stored.
	seq uint64
	// page is set while the record is in one, and expires is then when its marker does, in Unix seconds.
	page    string
	expires int64
	record
}

func (e *event) pending() bool { return e.seq != 0 && e.End == "" }

func (w *worker) recordKey(key string) string { return w.name + ".event." + key }

func eventFrom(key string, stored store.Entry) event {
	e := event{key: key, seq: stored.Seq}
	if stored.Seq != 0 {
		var err error
		if e.record, err = decodeRecord(stored.Data); err != nil {
			// Someone else wrote it. As a message it fails to decode, and so it becomes a dead letter.
			e.record = record{Message: true, data: stored.Data}
		}
	}
	return e
}

// readOwn returns what is under the events' own keys, which must be distinct.
func (w *worker) readOwn(ctx context.Context, keys ...string) ([]event, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	entries, err := w.stream.GetFresh(ctx, mapped(keys, w.recordKey)...)
	if err != nil {
		return nil, err
	}
	events := make([]event, len(keys))
	for i, entry := range entries {
		events[i] = eventFrom(keys[i], entry)
	}
	return events, nil
}

// read returns the events of keys, which must be distinct, from their own records or their pages.
func (w *worker) read(ctx context.Context, keys ...string) ([]event, error) {
	events, err := w.readOwn(ctx, keys...)
	if err != nil {
		return nil, err
	}
	if err := w.followMarkers(ctx, events); err != nil {
		return nil, err
	}
	// An event that is not in its page is done, unless it moved out after its marker was read.
	var doubted []*event
	for i := range events {
		if events[i].In != "" {
			doubted = append(doubted, &events[i])
		}
	}
	again, err := w.readOwn(ctx, mapped(doubted, keyOf)...)
	for i, e := range again {
		if e.In != "" && e.seq != doubted[i].seq {
			return w.read(ctx, keys...)
		}
		*doubted[i] = e
	}
	return events, err
}

func keyOf(e *event) string { return e.key }

// scan visits the inbox's events in the order of their last writes, from a sequence on.
// One that is written meanwhile may come twice, and seem done the first time.
func (w *worker) scan(ctx context.Context, from uint64, visit func([]event) error) error {
	return w.stream.Scan(ctx, w.recordKey("*"), from, func(entries []store.Entry) error {
		events := mapped(entries, func(stored store.Entry) event { return eventFrom(lastToken(stored.Key), stored) })
		for part := range slices.Chunk(events, pageEvents) {
			if err := w.followMarkers(ctx, part); err != nil {
				return err
			}
			if err := visit(part); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *worker) write(e *event) store.Write {
	if e.page != "" {
		e.From = e.page
	}
	write := store.Write{Key: w.recordKey(e.key), Data: e.encode(), Seq: e.seq}
	write.If = write.Key
	if e.End != "" {
		write.TTL = w.retention
	}
	return write
}

// save writes events' own records by compare-and-set, and fails only when ctx ends. An event that has changed
// in the stream meanwhile is not written, and its seq becomes 0.
func (w *worker) save(ctx context.Context, events ...*event) error {
	if len(events) == 0 {
		return nil
	}
	writes, unsure := mapped(events, w.write), false
	if err := w.persist(ctx, func() error {
		seqs, err := w.stream.Put(ctx, writes...)
		unsure = unsure || err != nil
		if err == nil && unsure {
			err = w.findOwn(ctx, writes, seqs)
		}
		if err != nil {
			return err
		}
		for i, e := range events {
			e.seq = seqs[i]
		}
		return nil
	}); err != nil {
		return err
	}
	return w.unpage(ctx, slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.page == "" || e.seq == 0 }))
}

// findOwn fills in the sequences of writes that conflict with an earlier try of themselves, whose reply was lost.
func (w *worker) findOwn(ctx context.Context, writes []store.Write, seqs []uint64) error {
	entries, err := w.stream.GetFresh(ctx, mapped(writes, func(write store.Write) string { return write.Key })...)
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

// remove deletes whatever is under keys.
func (w *worker) remove(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	entries, err := w.stream.GetFresh(ctx, keys...)
	if err != nil {
		return err
	}
	seqs := mapped(entries, func(e store.Entry) uint64 { return e.Seq })
	_, err = w.stream.Delete(ctx, slices.DeleteFunc(seqs, func(seq uint64) bool { return seq == 0 })...)
	return err
}
