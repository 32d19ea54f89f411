package proof

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/internal/reconcile"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// The tests that keep the default lease are over before a second pass of the audit could hide a fault.

func TestAnOptionalParentComesChangesAndGoes(t *testing.T) {
	m := newMarket(t)
	m.open()
	m.put(ware{Name: "lamp", Vendor: "v", Aisle: "low"}, "ware.lamp")
	m.put(ware{Name: "mat"}, "ware.mat")
	m.settle()
	for _, change := range []func(){
		func() { m.put(vendor{"Ada"}, "vendor.v") },
		func() { m.put(aisle{"Lights", "high"}, "aisle.low") },
		func() { m.put(aisle{Name: "Home"}, "aisle.high") },
		func() { m.put(vendor{"Bea"}, "vendor.v") },
		func() { m.drop("aisle.high", "DEL") },
		func() { m.drop("vendor.v", "PURGE") },
	} {
		change()
		m.settle()
	}
	for _, page := range history(m.index, "ware.lamp") {
		if page == gone {
			t.Error("the ware was removed with a parent that it can go without")
		}
	}
	if sent := history(m.index, "ware.mat"); len(sent) != 1 {
		t.Errorf("a ware with no parents was sent %q", sent)
	}
}

func TestAParentFollowsItsChildren(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *market{
		"one server": func(t *testing.T) *market { m := newMarket(t); m.open(); return m },
		"cluster": func(t *testing.T) *market {
			t.Parallel()
			cluster := ratchettest.NewCluster(t)
			m := marketOf(newWorldOn(t, cluster, nil, 1))
			m.openOn(cluster.Connect())
			m.openOn(cluster.Connect())
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := start(t)
			long := strings.Repeat("x.", 400) + "x"
			for _, change := range []func(){
				func() { m.put(remark{"a", "early"}, "remark.2") },
				func() { m.put(ware{Name: "lamp"}, "ware.a", "ware.b", "ware."+long) },
				func() { m.put(remark{"a", "late"}, "remark.1") },
				func() { m.put(remark{"a", "changed"}, "remark.2") },
				func() { m.put(remark{"b", "moved"}, "remark.2") },
				func() { m.put(rating{long, 5}, "rating."+long, "rating.a/b=c") },
				func() { m.put(rating{"", 5}, "rating."+long) },
				func() { m.put(rating{"b", 2}, series("rating.", 40)...) },
				func() { m.drop("remark.1", "DEL") },
				func() { m.drop("ware.b", "DEL") },
				func() { m.put(ware{Name: "back"}, "ware.b") },
			} {
				change()
				m.settle()
			}
		})
	}
}

// A crash at any step of a move leaves the child under its newest parent alone.
func TestACrashInAChildsMoveIsRecovered(t *testing.T) {
	t.Parallel()
	for step := 1; step <= 7; step++ {
		t.Run(fmt.Sprint("after step ", step), func(t *testing.T) {
			m := newMarket(t)
			m.put(ware{Name: "lamp"}, "ware.a", "ware.b", "ware.c")
			m.put(rating{"a", 3}, "rating.r")
			first := m.open(withShortLease)
			m.settle()
			crashed := first.CutAfter(step, isStep)
			m.put(rating{"b", 4}, "rating.r")
			m.await("the crash", crashed)
			first.kill()
			m.put(rating{"c", 5}, "rating.r")
			m.open(withShortLease)
			m.settle()
		})
	}
}

func TestManyChildrenAreCountedAndTooMuchIsRefused(t *testing.T) {
	m := newMarket(t)
	m.open()
	m.open()
	m.put(ware{Name: "lamp"}, "ware.a", "ware.b")
	m.put(rating{"a", 2}, series("rating.", 3000)...)
	m.settle()
	m.put(rating{"b", 1}, series("rating.", 1200)...)
	m.settle()

	m.write(m.encode("remark.huge", remark{"a", strings.Repeat("x", 65<<10)}), m.encode("rating.lost", rating{"no such *", 1}))
	m.awaitNotes(notes.Dead, "rating.lost", "remark.huge")
	m.drop("remark.huge", "DEL")
	m.drop("rating.lost", "DEL")

	long := series("remark.", 400)
	m.put(remark{"a", strings.Repeat("x", 62<<10)}, long...)
	m.awaitNotes(notes.Dead, "ware.a")
	found, err := m.notes().Find(t.Context(), notes.Ref{Status: notes.Dead, Kind: "ware", ID: "a"})
	if err != nil || len(found) != 1 || !strings.Contains(found[0].Reason, "children of type remark share more than 24 MiB") {
		t.Errorf("the dead letter is %+v (%v)", found, err)
	}
	m.put(remark{"a", "short"}, long...)
	m.awaitNotes(notes.Dead)
	m.settle()
}

func TestTheAuditMendsChildren(t *testing.T) {
	t.Parallel()
	redeploy := func(m *market, running *instance, next stall) {
		running.stop()
		m.stall = next
		m.open(withShortLease)
	}
	purge := func(m *market, filter string) {
		m.must(m.purge(m.t.Context(), stateStream, jetstream.WithPurgeSubject(statePrefix+filter)))
	}
	for name, upset := range map[string]func(*market, *instance){
		"a type becomes a child":   func(m *market, running *instance) { redeploy(m, running, stall{}) },
		"a share function changes": func(m *market, running *instance) { redeploy(m, running, stall{plainRemarks: true, bonus: 1}) },
		"entries are missing": func(m *market, _ *instance) {
			purge(m, "child.>")
			m.put(ware{Name: "renamed"}, "ware.a")
		},
		"an entry is stray": func(m *market, _ *instance) {
			for _, id := range []string{"1", "never"} {
				m.write(&nats.Msg{Subject: statePrefix + "child.rating.b." + id, Data: []byte("9")})
			}
			m.put(ware{Name: "renamed"}, "ware.b")
		},
		"the first release has written the parent's state": func(m *market, running *instance) {
			running.stop()
			stream, err := m.js.Stream(m.t.Context(), stateStream)
			m.must(err)
			stored, err := stream.GetLastMsgForSubject(m.t.Context(), statePrefix+"record.ware.a")
			m.must(err)
			var state reconcile.State
			m.must(json.Unmarshal(stored.Data, &state))
			state.Tracked, state.Sinks, state.Inputs = false, nil, reconcile.Inputs{}
			m.write(&nats.Msg{Subject: stored.Subject, Data: store.Encode(state)})
			_, err = m.js.Conn().Request("index.ware.a", []byte("without its children"), time.Minute)
			m.must(err)
			m.open(withShortLease)
		},
		"the state is lost": func(m *market, _ *instance) {
			m.must(m.js.DeleteStream(m.t.Context(), stateStream))
			m.put(ware{Name: "renamed"}, "ware.a")
		},
		"the state is restored": func(m *market, _ *instance) {
			restore := m.server.Backup(stateStream)
			m.put(rating{"b", 1}, "rating.1")
			m.settle()
			restore()
			m.put(ware{Name: "renamed"}, "ware.a", "ware.b")
		},
		"a child is gone without a tombstone": func(m *market, _ *instance) {
			delete(m.records, "rating.1")
			m.expire("rating.1")
			m.awaitPass()
			m.settle()
			ratchettest.Until(m.t, "its entry is collected", func() bool { m.awaitPass(); return m.stateKeys("child.rating.a.1") == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMarket(t)
			m.plainRemarks = true
			m.put(ware{Name: "lamp"}, "ware.a", "ware.b")
			m.put(rating{"a", 3}, "rating.1", "rating.2")
			m.put(remark{"a", "fine"}, "remark.1")
			running := m.open(withShortLease)
			m.settle()
			m.awaitPass()
			upset(m, running)
			m.awaitPass()
			m.settle()
		})
	}
}

func TestVanishedChildrenThatAreHeldStillCount(t *testing.T) {
	m := newMarket(t)
	m.put(ware{Name: "lamp"}, "ware.a")
	m.put(rating{"a", 1}, series("rating.", 1100)...)
	running := m.open(withShortLease)
	m.settle()
	running.stop()
	m.must(m.purge(t.Context(), sourceStream, jetstream.WithPurgeSubject(revision("rating.>", nil).Subject)))
	api := ops.New(m.open(withShortLease).Engine)
	m.awaitPass()
	m.put(ware{Name: "renamed"}, "ware.a")
	m.settle()

	maps.DeleteFunc(m.records, func(key string, _ any) bool { return key != "ware.a" })
	m.must(api.ConfirmVanished(t.Context(), 1100))
	m.settle()
}
