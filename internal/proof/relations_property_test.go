package proof

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ratchet/ratchet/ratchettest"
)

// TestPropertyRelations is TestProperty for optional parents and children. Every third seed has no faults
// and the default lease, so that the audit does not come round to hide a change that the sync has missed.
func TestPropertyRelations(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			server := ratchettest.NewServer(t)
			f := &fair{market: marketOf(newWorldOn(t, server, server, oneOf[uint8](random, 1, 2, 20))), random: random, calm: seed%3 == 0}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("%s\nrepeat with: go test ./internal/proof -run TestPropertyRelations -seed=%d -seeds=1 -count=20", strings.Join(f.diary, "\n"), seed)
				}
			})
			f.run()
		})
	}
}

// fair is a market under random changes and faults.
type fair struct {
	*market
	random *rand.Rand
	calm   bool
	fleet  []*member
	diary  []string
}

func (f *fair) note(format string, args ...any) {
	f.diary = append(f.diary, time.Now().Format("05.000 ")+fmt.Sprintf(format, args...))
}

func (f *fair) newMember() *member {
	if f.calm {
		return &member{instance: f.open()}
	}
	return &member{instance: f.open(withShortLease)}
}

func (f *fair) run() {
	for range f.random.IntN(20) {
		f.change()
	}
	for range 2 + f.random.IntN(2) {
		f.fleet = append(f.fleet, f.newMember())
	}
	for step := range 120 {
		f.change()
		switch {
		case f.calm && step%20 == 19: // or a later change would put right what an earlier one left wrong
			ratchettest.Eventually(f.t, f.still)
		case f.calm:
			f.fleet[f.random.IntN(len(f.fleet))].SetLatency(time.Duration(f.random.IntN(6)) * time.Millisecond)
		case f.random.IntN(4) == 0:
			f.fault()
		}
		switch chance := f.random.IntN(60); {
		case chance == 0 && !f.calm:
			time.Sleep(shortLease * 3 / 2)
		case chance < 20:
			time.Sleep(time.Duration(chance) * time.Millisecond)
		}
	}

	f.note("heal")
	f.index.SetMode(ratchettest.Healthy)
	for i, m := range f.fleet {
		if m.doomed {
			f.replace(i)
		}
		f.fleet[i].Restore()
	}
	for _, m := range f.fleet {
		ratchettest.Eventually(f.t, func() error { return m.js.Conn().FlushTimeout(time.Second) })
	}
	healed := time.Now()
	ratchettest.Until(f.t, "backoffs have run out", func() bool { return f.calm || f.still() == nil || time.Since(healed) > 45*time.Second })
	ratchettest.Eventually(f.t, f.still)
	for _, m := range f.fleet {
		m.stop()
	}
	ratchettest.Eventually(f.t, f.indexed)
}

// still reports whether the index is right, and nothing is left that could change it.
func (f *fair) still() error {
	if err := f.acknowledged(); err != nil {
		return err
	}
	for stream, filter := range map[string]string{stateStream: statePrefix + "ticket.>", jobsStream: jobsPrefix + "*.asks.>"} {
		if keys, err := f.keys(stream, filter); err != nil || len(keys) > 0 {
			return errors.Join(err, fmt.Errorf("%q are still open", keys), f.indexed())
		}
	}
	return f.indexed()
}

// change writes to the source. There are few keys and values, so that changes collide and undo one another.
func (f *fair) change() {
	pick := func(choices ...string) string { return oneOf(f.random, choices...) }
	name := pick("red", "green", "blue")
	var key string
	var record any
	switch chance := f.random.IntN(20); {
	case chance < 2:
		key, record = "vendor."+pick("0", "1"), vendor{name}
	case chance < 5:
		n := f.random.IntN(4) // it is in a lower one, so that there is no cycle
		key, record = fmt.Sprint("aisle.", n), aisle{name, []string{"", "0", "1", "2"}[f.random.IntN(n+1)]}
	case chance < 9:
		key, record = "ware."+pick("0", "1", "2"), ware{name, pick("", "0", "1"), pick("", "0", "2", "3")}
	case chance < 14:
		key, record = fmt.Sprint("remark.", f.random.IntN(5)), remark{pick("0", "1", "2", "9"), name}
	default:
		key, record = fmt.Sprint("rating.", f.random.IntN(6)), rating{pick("", "0", "0", "1", "2"), 1 + f.random.IntN(3)}
	}
	switch chance := f.random.IntN(20); {
	case chance < 4:
		f.note("%s is deleted", key)
		f.drop(key, pick("DEL", "DEL", "PURGE"))
		return
	case chance < 5:
		f.note("%s is malformed", key)
		f.write(revision(key, malformed))
	}
	f.note("%s: %+v", key, record)
	f.put(record, key)
}

func (f *fair) fault() {
	i, steps := f.random.IntN(len(f.fleet)), 1+f.random.IntN(12)
	switch m, chance := f.fleet[i], f.random.IntN(32); {
	case chance < 18 && m.doomed:
		f.replace(i)
	case chance < 5 && !m.wasFrozen:
		f.note("instance %d crashes after %d steps", i, steps)
		m.doomed = true
		m.CutAfter(steps, isStep)
	case chance < 8:
		f.note("instance %d freezes after %d steps", i, steps)
		m.wasFrozen = true
		m.FreezeAfter(steps, isStep)
	case chance < 10:
		f.note("instance %d is cut off after %d steps", i, steps)
		m.CutAfter(steps, isStep)
	case chance < 16:
		f.note("instance %d is restored", i)
		m.Restore()
	case chance < 18:
		f.replace(i)
	case chance < 21:
		f.note("instance %d is %d ms away", i, steps)
		m.SetLatency(time.Duration(steps) * time.Millisecond)
	case chance < 23:
		mode := oneOf(f.random, ratchettest.Absent, ratchettest.Failing, ratchettest.Unheard)
		f.note("the index is in mode %d", mode)
		f.index.SetMode(mode)
	case chance < 24:
		f.note("NATS restarts")
		f.server.Restart()
		ratchettest.Until(f.t, "the writer is connected", func() bool { return f.js.Conn().FlushTimeout(time.Second) == nil })
	default:
		f.note("the index is healthy")
		f.index.SetMode(ratchettest.Healthy)
	}
}

// replace kills a doomed instance, or stops another cleanly, and starts a new one in its place.
func (f *fair) replace(i int) {
	m := f.fleet[i]
	f.note("instance %d is replaced (killed: %t)", i, m.doomed)
	if m.doomed {
		m.kill()
	} else {
		m.Restore()
		ratchettest.Eventually(f.t, func() error { return m.js.Conn().FlushTimeout(time.Second) })
		m.stop()
	}
	f.fleet[i] = f.newMember()
}
