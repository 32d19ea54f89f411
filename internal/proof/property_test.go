package proof

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

var (
	seeds     = flag.Uint64("seeds", 6, "how many seeds TestProperty runs")
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestProperty")
)

// TestProperty writes a random history under random faults. Once all is quiet, downstream must equal a plain
// function of the newest source records. A seed fixes the history and the faults, but not the timing.
func TestProperty(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			var server *ratchettest.Server
			var nats platform
			lease := shortLease
			if seed%4 == 0 {
				lease *= 3 // a write to a busy cluster can take longer than shortLease
				cluster := ratchettest.NewCluster(t)
				server, nats = cluster.Nodes[0], cluster
			} else {
				server = ratchettest.NewServer(t)
				nats = server
			}
			c := &chaos{world: newWorldOn(t, nats, server, oneOf[uint8](random, 1, 2, 20)), random: random, lease: lease, losesState: seed%3 == 0}
			c.stores = stores{newStore("function", single), newStore("batch", batched), newStore("versioned", versioned)}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("%s\nrepeat with: go test ./internal/proof -run TestProperty -seed=%d -seeds=1 -count=20", strings.Join(c.diary, "\n"), seed)
				}
			})
			c.run()
		})
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type chaos struct {
	*world
	random *rand.Rand
	fleet  []*member
	diary  []string
	lease  time.Duration
	// losesState picks between two sets of damage: what has neither a state nor a key in the source cannot be found.
	losesState bool
}

type member struct {
	*instance
	// An instance that thaws, sends and is killed before it notices leaves drift. The promises end there,
	// so one that has been frozen is only ever stopped cleanly.
	wasFrozen bool
	// A doomed instance has a crash coming.
	doomed bool
}

func (c *chaos) withLease(cfg *ratchet.Config) { cfg.Lease = c.lease }

func (c *chaos) note(format string, args ...any) {
	c.diary = append(c.diary, time.Now().Format("05.000 ")+fmt.Sprintf(format, args...))
}

func (c *chaos) run() {
	for range c.random.IntN(20) { // a backlog for the first pass
		c.change()
	}
	for range 2 + c.random.IntN(2) {
		c.fleet = append(c.fleet, &member{instance: c.start(c.withLease)})
	}
	for range 120 {
		c.change()
		switch chance := c.random.IntN(40); {
		case chance < 10:
			c.fault()
		case chance < 14:
			c.troubleStore()
		case chance < 16:
			c.damage()
		}
		// The pauses are part of the history: some let work finish, and some outlast a lease.
		switch chance := c.random.IntN(60); {
		case chance == 0:
			time.Sleep(c.lease * 3 / 2)
		case chance < 30:
			time.Sleep(time.Duration(chance) * time.Millisecond)
		}
	}

	c.note("heal")
	for _, s := range c.stores {
		s.setTrouble(nil)
	}
	for _, sink := range []*ratchettest.Sink{c.index, c.access, c.directory} {
		sink.SetMode(ratchettest.Healthy)
		sink.Refuse(nil)
	}
	for i, m := range c.fleet {
		if m.doomed {
			c.replace(i)
		}
		c.fleet[i].Restore()
	}
	for _, m := range c.fleet { // whatever a thawed instance had on its way has now landed
		ratchettest.Eventually(c.t, func() error { return m.js.Conn().FlushTimeout(time.Second) })
	}
	for _, name := range []string{"p0", "p1", "p2"} {
		if c.renamed != "" {
			ratchettest.Eventually(c.t, func() error { return c.fleet[0].directory.Changed(c.t.Context(), name) })
		}
	}
	// Backoffs that built up in the outages can take most of the minute that Eventually allows.
	healed := time.Now()
	ratchettest.Until(c.t, "backoffs have run out", func() bool { return c.quiet() == nil || time.Since(healed) > 45*time.Second })
	c.awaitPass()
	ratchettest.Eventually(c.t, c.quiet)
	for _, m := range c.fleet {
		m.stop()
	}
	c.converge() // with no engine left, this only waits for the sinks
}

// change writes to the source or the directory. There are few keys, so that changes collide.
func (c *chaos) change() {
	shelfID, bookID := oneOf(c.random, "s0", "s1", "s2"), fmt.Sprint("b", c.random.IntN(8))
	operation, withdrawn := oneOf(c.random, "DEL", "DEL", "PURGE"), oneOf(c.random, "", "", "", "", "", "today")
	switch chance := c.random.IntN(40); {
	case chance < 10:
		s := shelf{Private: c.random.IntN(2) == 0, Withdrawn: withdrawn}
		c.note("shelf %s: %+v", shelfID, s)
		c.putShelf(shelfID, s)
	case chance < 13:
		c.note("shelf %s: %s", shelfID, operation)
		c.remove("shelf."+shelfID, operation)
	case chance < 18:
		c.note("book %s: %s", bookID, operation)
		c.remove("book."+bookID, operation)
	case chance < 19:
		name := oneOf(c.random, "p0", "p1", "p2")
		c.note("list %s", name)
		c.list(name)
	default:
		// Which good revision a malformed one leaves live depends on timing, so a good one follows it.
		if chance < 21 {
			c.note("book %s: malformed", bookID)
			c.write(revision("book."+bookID, malformed))
		}
		b := book{
			Shelf: oneOf(c.random, shelfID, shelfID, shelfID, ""), Note: "n", Withdrawn: withdrawn,
			Publisher: oneOf(c.random, "", "", "", "p0", "p1"), Sponsor: oneOf(c.random, "", "", "p1", "p2"),
		}
		ids := slices.Compact([]string{bookID, fmt.Sprint("b", c.random.IntN(8))})
		c.note("books %v: %+v", ids, b)
		c.putBooks(b, ids...)
	}
}

func (c *chaos) fault() {
	i, steps := c.random.IntN(len(c.fleet)), 1+c.random.IntN(12)
	m, name := c.fleet[i], oneOf(c.random, "index", "access", "directory")
	mode := oneOf(c.random, ratchettest.Absent, ratchettest.Failing, ratchettest.Absent, ratchettest.Failing, ratchettest.Silent, ratchettest.Unheard)
	switch chance := c.random.IntN(40); {
	case chance < 18 && m.doomed:
		c.replace(i)
	case chance < 5 && !m.wasFrozen:
		c.note("instance %d crashes after %d steps", i, steps)
		m.doomed = true
		m.CutAfter(steps, isStep)
	case chance < 8:
		c.note("instance %d freezes after %d steps", i, steps)
		m.wasFrozen = true
		m.FreezeAfter(steps, isStep)
	case chance < 10:
		c.note("instance %d is cut off after %d steps", i, steps)
		m.CutAfter(steps, isStep)
	case chance < 16:
		c.note("instance %d is restored", i)
		m.Restore()
	case chance < 18:
		c.replace(i)
	case chance < 20:
		c.note("instance %d is %d ms away", i, steps)
		m.SetLatency(time.Duration(steps) * time.Millisecond)
	case chance < 24:
		c.note("%s is in mode %d", name, mode)
		c.neighbour(name).SetMode(mode)
	case chance < 26:
		c.note("%s refuses book b%d", name, steps%8)
		c.neighbour(name).Refuse(refusing(fmt.Sprint("book.b", steps%8)))
	case chance < 27:
		c.note("NATS restarts")
		c.server.Restart()
		ratchettest.Until(c.t, "the writer is connected", func() bool { return c.js.Conn().FlushTimeout(time.Second) == nil })
	case chance < 28:
		c.note("the consumer is deleted: %v", c.js.DeleteConsumer(c.t.Context(), sourceStream, program))
	default:
		c.note("every neighbour is healthy")
		for _, sink := range []*ratchettest.Sink{c.index, c.access, c.directory} {
			sink.SetMode(ratchettest.Healthy)
		}
	}
}

// replace kills a doomed instance, or stops another cleanly, and starts a new one in its place.
func (c *chaos) replace(i int) {
	m := c.fleet[i]
	c.note("instance %d is replaced (killed: %t)", i, m.doomed)
	if m.doomed {
		m.kill()
	} else {
		m.Restore()
		ratchettest.Eventually(c.t, func() error { return m.js.Conn().FlushTimeout(time.Second) })
		m.stop()
	}
	c.fleet[i] = &member{instance: c.start(c.withLease)}
}
