package inbox

// Small events that arrive together share a message, their page. Each then needs only one write of its own: the
// marker, which makes its ID known and names the page. Claiming events and finishing them rewrite the page.
// An event that needs more, since it fails, sleeps, has a result or loses its instance, moves out: its own record
// replaces the marker by compare-and-set, and only then does it leave the page. So an event in a page
// is claimed there once at most, and what is unclaimed in a page is never out of date.

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/telemetry"
)

const (
	// pageFrom is the fewest events for which a page saves more writes than it costs.
	pageFrom   = 8
	pageEvents = 1000
	pageBytes  = 512 << 10
	// pagesAtOnce bounds the pages that are in memory for one read.
	pagesAtOnce = 16
	// pageRetention is the shortest Retention with which a marker is sure to outlast a try.
	pageRetention = time.Hour
	// pagePrefix starts the queue key of a page. No token has this character.
	pagePrefix = "@"
)

// page is stored as a line of JSON with its entries, and then their events' bytes.
type page struct {
	id      string
	seq     uint64
	entries []entry
}

type entry struct {
	Key string `json:"key"`
	// Marker is the sequence of the event's marker, and Expires its end in Unix seconds.
	// Without one, the event may yet turn out to be a duplicate.
	Marker  uint64 `json:"marker,omitempty"`
	Expires int64  `json:"expires,omitempty"`
	Size    int    `json:"size"`
	Record  record `json:"record"`
}

func (w *worker) pageKey(id string) string { return w.name + ".page." + id }

func (p *page) encode() []byte {
	data := append(store.Encode(p.entries), '\n')
	for i := range p.entries {
		data = append(data, p.entries[i].Record.data...)
	}
	return data
}

func decodePage(id string, stored store.Entry) (*page, error) {
	p := &page{id: id, seq: stored.Seq}
	if stored.Seq == 0 {
		return p, nil
	}
	header, data, _ := bytes.Cut(stored.Data, []byte("\n"))
	if json.Unmarshal(header, &p.entries) != nil {
		return nil, fmt.Errorf("page %s is unreadable", id)
	}
	for i := range p.entries {
		e := &p.entries[i]
		if e.Size < 0 || e.Size > len(data) {
			return nil, fmt.Errorf("page %s is cut short", id)
		}
		e.Record.data, data = data[:e.Size], data[e.Size:]
	}
	return p, nil
}

// event copies the entry, so that it does not keep the page in memory.
func (e *entry) event(page string) event {
	rec := e.Record
	rec.data = bytes.Clone(rec.data)
	return event{key: e.Key, seq: e.Marker, page: page, expires: e.Expires, record: rec}
}

// pagedSize is at least what an event takes in a page, with its claim.
func pagedSize(e *event) int {
	size := 200 + len(e.key) + len(e.data)
	for name, values := range e.Trace {
		for _, value := range values {
			size += step{Name: name + value}.size()
		}
	}
	return size
}

func (w *worker) pageLimit() int { return min(pageBytes, w.maxPayload()/2) }

// fitsPage leaves out an event with a place, since the first release would take its marker for the end of its turn.
func (w *worker) fitsPage(e *event) bool {
	return e.Place == nil && w.retention >= pageRetention && pagedSize(e) <= w.pageLimit()/(4*pageFrom)
}

// createPage stores events, whose keys are distinct, in a page. The ticket covers a crash before its job.
func (w *worker) createPage(ctx context.Context, events []*event) error {
	p := &page{id: rand.Text()[:12], entries: mapped(events, func(e *event) entry { return entry{Key: e.key, Size: len(e.data), Record: e.record} })}
	keys := []string{pagePrefix + p.id}
	ticket := w.later.NewTicket(keys)
	defer ticket.Forget()
	if err := ticket.Open(ctx); err != nil {
		return err
	}
	seqs, err := w.stream.Put(ctx, store.Write{Key: w.pageKey(p.id), Data: p.encode()})
	if err != nil {
		return err
	}
	p.seq = seqs[0]
	if err := w.launch(ctx, p, queue.Look); err != nil {
		return err
	}
	w.counts.Count(telemetry.Skipped, len(events)-len(p.entries))
	return ticket.Close(ctx, keys)
}

// launch seals a page and requests its events. It is safe to repeat.
func (w *worker) launch(ctx context.Context, p *page, reason queue.Reason) error {
	others, err := w.seal(ctx, p)
	if err != nil {
		return err
	}
	requests := mapped(p.entries, func(e entry) queue.Request {
		return requestFor(&event{key: e.Key, page: p.id, record: e.Record}, reason)
	})
	// A duplicate gets a request too: it may be the retry of an Add that failed before its job.
	for i := range others {
		requests = append(requests, requestFor(&others[i], reason))
	}
	return w.later.Enqueue(ctx, 0, requests...)
}

// seal gives a marker to each of the page's events that has none. It drops those whose keys hold something else,
// and returns what that is, unless the event has ended.
func (w *worker) seal(ctx context.Context, p *page) (others []event, _ error) {
	// The extra time is for the event's stay in the page: see outgrown.
	life, marker := w.retention+w.retention/4, record{End: Done, In: p.id}
	expires, data := time.Now().Add(life).Unix(), marker.encode()
	seqs, err := w.stream.Put(ctx, mapped(p.entries, func(e entry) store.Write {
		key := w.recordKey(e.Key)
		return store.Write{Key: key, If: key, Data: data, TTL: life}
	})...)
	if err != nil {
		return nil, err
	}
	markers := make(map[string]uint64, len(seqs))
	var taken []string
	for i, seq := range seqs {
		markers[p.entries[i].Key] = seq
		if seq == 0 {
			taken = append(taken, p.entries[i].Key)
		}
	}
	holders, err := w.readOwn(ctx, taken...)
	if err != nil {
		return nil, err
	}
	for _, e := range holders {
		switch {
		case e.seq == 0:
			return nil, errors.New("another write of an event is under way")
		case e.In == p.id:
			markers[e.key] = e.seq
		case e.In != "" || e.End == "":
			others = append(others, e)
		}
	}
	return others, w.changePages(ctx, []*page{p}, func(_ string, e *entry) bool {
		if e.Marker != markers[e.Key] {
			e.Marker, e.Expires = markers[e.Key], expires
		}
		return e.Marker != 0
	})
}

// outgrown reports whether the event's marker would not last for the Retention if the event ended now.
func (w *worker) outgrown(e *event) bool {
	return e.page != "" && time.Until(time.Unix(e.expires, 0)) < w.retention
}

// eachPage visits pages, a few at a time. One that is gone has no entries.
func (w *worker) eachPage(ctx context.Context, ids []string, visit func([]*page) error) error {
	for part := range slices.Chunk(ids, pagesAtOnce) {
		stored, err := w.stream.GetFresh(ctx, mapped(part, w.pageKey)...)
		if err != nil {
			return err
		}
		pages := make([]*page, len(part))
		for i, id := range part {
			if pages[i], err = decodePage(id, stored[i]); err != nil {
				return err
			}
		}
		if err := visit(pages); err != nil {
			return err
		}
	}
	return nil
}

// changePages applies change, which reports whether an entry stays, by compare-and-set, and deletes a page that
// becomes empty. If another has changed a page, it starts over with that one. The pages end up as they are stored.
func (w *worker) changePages(ctx context.Context, pages []*page, change func(page string, e *entry) bool) error {
	var written, doubted []*page
	var writes []store.Write
	for _, p := range pages {
		kept := p.entries[:0]
		for i := range p.entries {
			if change(p.id, &p.entries[i]) {
				kept = append(kept, p.entries[i])
			}
		}
		p.entries = kept
		if key := w.pageKey(p.id); len(kept) > 0 {
			written, writes = append(written, p), append(writes, store.Write{Key: key, If: key, Seq: p.seq, Data: p.encode()})
		} else if p.seq != 0 {
			doubted = append(doubted, p)
		}
	}
	removed, err := w.stream.Delete(ctx, mapped(doubted, func(p *page) uint64 { return p.seq })...)
	if err != nil {
		return err
	}
	if removed == len(doubted) {
		doubted = nil
	}
	seqs, err := w.stream.Put(ctx, writes...)
	if err != nil {
		return err
	}
	for i, p := range written {
		p.seq = seqs[i]
		if p.seq == 0 {
			doubted = append(doubted, p)
		}
	}
	// There are no more of them than one read takes.
	return w.eachPage(ctx, mapped(doubted, func(p *page) string { return p.id }), func(fresh []*page) error {
		for i, p := range fresh {
			*doubted[i] = *p
		}
		return w.changePages(ctx, doubted, change)
	})
}
