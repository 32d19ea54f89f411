package queue

import "slices"

type class int

const (
	urgent class = iota
	background
)

// keyed merges work by key, and holds a key back while a batch has it.
type keyed struct {
	waiting map[string]*Item
	busy    map[string]struct{}
	// ready may hold stale entries: items that were promoted, or taken from the other list.
	ready             [2][]*Item
	working, planning [2]int
}

func newKeyed() keyed { return keyed{waiting: map[string]*Item{}, busy: map[string]struct{}{}} }

// add returns the waiting item of a key, which r now waits for.
func (k *keyed) add(key string, c class, r *receipt) *Item {
	item := k.waiting[key]
	if item == nil {
		item = &Item{Key: key, class: c}
		k.waiting[key] = item
	} else if c < item.class {
		item.class, item.listed = c, false
	}
	item.receipts = append(item.receipts, r)
	r.left++
	if _, busy := k.busy[key]; !busy {
		k.list(item)
	}
	return item
}

func (k *keyed) list(item *Item) {
	if item != nil && !item.listed {
		item.listed = true
		k.ready[item.class] = append(k.ready[item.class], item)
	}
}

// take returns up to count ready items, whose keys add up to about keyBytes at most.
func (k *keyed) take(c class, count, keyBytes int) []*Item {
	var items []*Item
	for len(k.ready[c]) > 0 && len(items) < count && keyBytes > 0 {
		item := k.ready[c][0]
		k.ready[c][0], k.ready[c] = nil, k.ready[c][1:]
		if item.class == c && item.listed {
			k.start(item)
			items = append(items, item)
			keyBytes -= len(item.Key)
		}
	}
	return items
}

// takeIf returns the ready items that match.
func (k *keyed) takeIf(match func(*Item) bool) []*Item {
	var items []*Item
	for c := range k.ready {
		k.ready[c] = slices.DeleteFunc(k.ready[c], func(item *Item) bool {
			if item.listed && match(item) {
				k.start(item)
				items = append(items, item)
			}
			return !item.listed
		})
	}
	return items
}

func (k *keyed) start(item *Item) {
	item.listed = false
	delete(k.waiting, item.Key)
	k.busy[item.Key] = struct{}{}
	k.working[item.class]++
}

func (k *keyed) release(item *Item) {
	delete(k.busy, item.Key)
	k.working[item.class]--
	k.list(k.waiting[item.Key])
}

func (k *keyed) empty() bool { return len(k.waiting) == 0 && len(k.busy) == 0 }
