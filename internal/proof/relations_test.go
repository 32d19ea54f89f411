package proof

import (
	"strings"
	"testing"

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
