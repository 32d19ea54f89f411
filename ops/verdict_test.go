package ops

import (
	"strings"
	"testing"
	"time"
)

func TestTheVerdictIsNeverBetterThanItsWorstPart(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	for _, c := range []struct {
		change func(*Status)
		level  Level
		says   string
	}{
		{func(*Status) {}, Well, ""},
		{func(s *Status) { s.Sources[0].Backlog, s.Sources[0].Oldest = 9, ago(time.Second) }, Well, ""},
		{func(s *Status) { s.Audit.Cause, s.Audit.Total = "routine", 9 }, Well, ""},
		{func(s *Status) { s.Sources[0].Backlog, s.Sources[0].Oldest = 9, ago(time.Minute) }, Busy, "9 behind, oldest 1m"},
		{func(s *Status) { s.Sinks[0].Owed, s.Sinks[0].Oldest = 1, now }, Busy, "index is owed 1 record"},
		{func(s *Status) { s.Audit.Cause = "lost state" }, Busy, "lost state"},
		{func(s *Status) { s.Instances[0].Started, s.Instances[0].Problem = now, "starting" }, Busy, "just started"},
		{func(s *Status) { s.Sinks[0].Owed, s.Sinks[0].Oldest = 1, ago(time.Hour) }, Attention, "oldest 1h"},
		{func(s *Status) { s.Sources[0].Jobs, s.Sources[0].Oldest = 1, ago(time.Hour) }, Attention, "1 job queued"},
		{func(s *Status) { s.Waiting = Tally{3, []Cause{{"needs a", 2}, {"needs b", 1}}} }, Attention, "3 records waiting, most of them: needs a"},
		{func(s *Status) { s.Dead.Total = 1 }, Attention, "1 dead letter"},
		{func(s *Status) { s.Audit.Vanished = 3051 }, Attention, "3,051 records vanished"},
		{func(s *Status) { s.Instances[0].Seen = ago(8 * time.Second) }, Attention, "silent for 8s"},
		{func(s *Status) { s.Activities = []Activity{{Kind: "source", Name: "db", Problem: "gone"}} }, Attention, "Source db: gone"},
		{func(s *Status) { s.Dead.Total, s.Neighbours[0].Down = 1, true }, Trouble, "index has been down"},
		{func(s *Status) { s.Neighbours[0].Failing = true }, Trouble, "index has been failing"},
		{func(s *Status) { s.Sources[0].Problem = "stream KV_shop does not exist" }, Trouble, "does not exist"},
		{func(s *Status) { s.Instances[0].Problem = "no bucket" }, Trouble, "not ready: no bucket"},
		{func(s *Status) { s.Instances = nil }, Trouble, "No instance"},
	} {
		status := Status{
			Time: now, Sources: []Source{{Name: "shop"}}, Instances: []Instance{{Started: ago(time.Hour), Seen: now}},
			Neighbours: []Neighbour{{Name: "index", Role: "sink"}}, Sinks: []Sink{{Name: "index"}}, Audit: &Audit{},
		}
		c.change(&status)
		got := status.judge(5 * time.Second)
		if got.Level != c.level || c.says != "" && !strings.Contains(got.Findings[0].Text, c.says) {
			t.Errorf("got %+v, want %s and %q", got, c.level, c.says)
		}
	}
}
