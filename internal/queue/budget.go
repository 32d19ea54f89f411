package queue

import (
	"sync/atomic"
	"time"
)

const (
	// The messages that all of an engine's queues hold may cost sharedBytes, and a part of depthBytes: a lone
	// backlog needs depth to hide its round trips, while many hide each other's. The collector about doubles it.
	sharedBytes, depthBytes = 8 << 20, 24 << 20
	// A held message costs about its bytes and as much again decoded, and itemCost for each item's work.
	byteCost, itemCost = 2, 3 << 10
	// budgetRecheck is how soon a feed sees room that another has freed.
	budgetRecheck = 50 * time.Millisecond
)

// Budget shares an engine's memory among its feeds. Those that have a backlog split it evenly.
// Each also has a small part that no other can take, so that a queue that is stuck holds up no other.
type Budget struct {
	feeds, hungry, used atomic.Int64
	// loaders counts the allowances that hold anything, and loaded is their bytes.
	loaders, loaded atomic.Int64
}

// account is one feed's part of the budget. The queue's mutex guards it, but for each and arrived.
type account struct {
	budget *Budget
	// used includes reserved, which is for the pull under way.
	used, reserved int64
	// each is about the cost of the largest recent message, or 0 before the first.
	each, arrived atomic.Int64
	// hungry says that the last pull was filled. Only then is the next one large, so an idle feed reserves nothing.
	hungry bool
}

func costOf(bytes, items int) int64 { return int64(byteCost*bytes + itemCost*items) }

func (a *account) open(budget *Budget) {
	a.budget = budget
	budget.feeds.Add(1)
}

func (a *account) charge(cost int64) {
	a.used += cost
	a.budget.used.Add(cost)
}

// saw notes what a message costs. Only the goroutine that delivers calls it.
func (a *account) saw(cost int64) {
	each := a.each.Load()
	a.each.Store(max(each-each>>5, cost))
}

// own is the part that a feed can count on, whatever the others hold.
func (b *Budget) own() int64 { return sharedBytes / 2 / b.feeds.Load() }

// limit returns how much the feed may hold now.
func (a *account) limit() int64 {
	hungry := max(a.budget.hungry.Load(), 1)
	total := sharedBytes + depthBytes/hungry
	return min(total/hungry, max(a.budget.own(), a.used+total-a.budget.used.Load()))
}

// reserve returns how many of count messages to pull, and about how many bytes there is room for.
// A feed that holds nothing gets at least one. Any other waits until a pull is worth its request.
func (a *account) reserve(count int) (_, bytes int) {
	limit, each := a.limit(), a.each.Load()
	if each == 0 {
		return 1, 0
	}
	room := limit - a.used
	if a.used > 0 && room < max(min(int64(count)*each, limit/4), each) {
		return 0, 0
	}
	if !a.hungry {
		room = min(room, a.budget.own())
	}
	count = min(count, max(int(room/each), 1))
	if a.hungry {
		a.reserved = int64(count) * each
		a.charge(a.reserved)
	}
	return count, int(room / byteCost)
}

// settle ends a pull of count messages.
func (a *account) settle(count int) {
	a.charge(-a.reserved)
	filled := a.arrived.Swap(0) >= int64(count)
	if filled && !a.hungry {
		a.budget.hungry.Add(1)
	} else if a.hungry && !filled {
		a.budget.hungry.Add(-1)
	}
	a.reserved, a.hungry = 0, filled
}

// afford cuts a pull down to the feed's part of the budget.
func (q *Queue) afford(f *feed, count, bytes int) (int, int) {
	if count == 0 {
		return 0, 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// A bucket's first pass skips a key at a pull's byte limit. So there the count alone keeps
	// to the budget, and the first pull is not cut down to one, a poor sample of sizes.
	if f.Reloadable && f.account.each.Load() == 0 {
		return count, bytes
	}
	count, room := f.account.reserve(count)
	if !f.Reloadable {
		bytes = min(bytes, max(room, q.maxPayload()+8<<10))
	}
	return count, bytes
}
