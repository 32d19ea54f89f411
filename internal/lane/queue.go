package lane

import (
	"math/rand/v2"
	"slices"
)

type class int

const (
	urgent class = iota
	background
)

// queue merges work by key, and holds a key back while a batch has it.
type queue struct {
	waiting map[string]*Item
	busy    map[string]struct{}
	// ready may hold stale entries: items that were promoted, or taken from the other list.
	ready                     [2][]*Item
	working, planning, probes [2]int
}

func newQueue() queue { return queue{waiting: map[string]*Item{}, busy: map[string]struct{}{}} }

// add returns the waiting item of a key, which r now waits for.
func (q *queue) add(key string, c class, r *receipt) *Item {
	item := q.waiting[key]
	if item == nil {
		item = &Item{Key: key, class: c}
		q.waiting[key] = item
	} else if c < item.class {
		item.class, item.listed = c, false
	}
	item.receipts = append(item.receipts, r)
	r.left++
	if _, busy := q.busy[key]; !busy {
		q.list(item)
	}
	return item
}

func (q *queue) list(item *Item) {
	if item != nil && !item.listed {
		item.listed = true
		q.ready[item.class] = append(q.ready[item.class], item)
	}
}

// take returns up to count ready items, whose keys add up to about keyBytes at most.
func (q *queue) take(c class, count, keyBytes int) []*Item {
	var items []*Item
	for len(q.ready[c]) > 0 && len(items) < count && keyBytes > 0 {
		item := q.ready[c][0]
		q.ready[c][0], q.ready[c] = nil, q.ready[c][1:]
		if item.class == c && item.listed {
			q.start(item)
			items = append(items, item)
			keyBytes -= len(item.Key)
		}
	}
	return items
}

// takeProbe returns the newest item or any other, by turns. The oldest may be the ones that fail.
func (q *queue) takeProbe(c class) []*Item {
	ready := q.ready[c]
	if len(ready) > 1 {
		pick := len(ready) - 1
		if q.probes[c]++; q.probes[c]%2 == 0 {
			pick = rand.IntN(len(ready)) //nolint:gosec // any spread will do
		}
		item := ready[pick]
		copy(ready[1:pick+1], ready[:pick])
		ready[0] = item
	}
	return q.take(c, 1, 1)
}

// takeIf returns the ready items that match.
func (q *queue) takeIf(match func(*Item) bool) []*Item {
	var items []*Item
	for c := range q.ready {
		q.ready[c] = slices.DeleteFunc(q.ready[c], func(item *Item) bool {
			if item.listed && match(item) {
				q.start(item)
				items = append(items, item)
			}
			return !item.listed
		})
	}
	return items
}

func (q *queue) start(item *Item) {
	item.listed = false
	delete(q.waiting, item.Key)
	q.busy[item.Key] = struct{}{}
	q.working[item.class]++
}

func (q *queue) release(item *Item) {
	delete(q.busy, item.Key)
	q.working[item.class]--
	q.list(q.waiting[item.Key])
}

func (q *queue) empty() bool { return len(q.waiting) == 0 && len(q.busy) == 0 }
