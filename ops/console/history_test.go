package console

import (
	"testing"
	"time"

	"github.com/ratchet/ratchet/ops"
)

func TestRatesFollowHeartbeats(t *testing.T) {
	start := time.Now()
	beat := func(id string, second int, handled uint64) ops.Instance {
		return ops.Instance{ID: id, Seen: start.Add(time.Duration(second) * time.Second), Handled: map[string]uint64{"s": handled}}
	}
	var h history
	for _, step := range []struct {
		second    int
		instances []ops.Instance
		want      float64
	}{
		{0, []ops.Instance{beat("a", 0, 1000)}, 0},
		{2, []ops.Instance{beat("a", 2, 1100)}, 50},
		{3, []ops.Instance{beat("a", 2, 1100), beat("b", 3, 9000)}, 50}, // no new beat, and a newcomer's past is no spike
		{5, []ops.Instance{beat("a", 4, 1120), beat("b", 5, 9002)}, 11},
		{7, []ops.Instance{beat("b", 7, 9002)}, 0},
		{600, []ops.Instance{beat("b", 600, 99999)}, 0}, // nobody looked meanwhile
	} {
		samples := h.add(ops.Status{Time: start.Add(time.Duration(step.second) * time.Second), Instances: step.instances})
		if got := samples[len(samples)-1].In; got != step.want {
			t.Errorf("at %d s: %v a second, want %v", step.second, got, step.want)
		}
	}
	if len(h.samples) != 1 {
		t.Errorf("%d samples are kept, want only the last", len(h.samples))
	}
}

func TestTheOutlookFollowsTheDebtSinceItsPeak(t *testing.T) {
	for want, debts := range map[string][]uint64{
		"Its pace is not known yet.":              {500},
		"It is not catching up.":                  {100, 200, 300, 300, 300, 400, 400},
		"At this pace it catches up in about 9s.": {0, 5000, 5000, 4000, 4000, 3000},
	} {
		var samples []sample
		for i, owed := range debts {
			samples = append(samples, sample{Time: time.Unix(int64(2*i), 0), Owed: map[string]uint64{"index": owed}})
		}
		if got := outlook(samples, "index"); got != want {
			t.Errorf("%v: %q, want %q", debts, got, want)
		}
	}
}
