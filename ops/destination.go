package ops

import (
	"time"

	"github.com/ratchet/ratchet/ops/internal/text"
)

// A Destination is a neighbour, with what it is owed if it is a sink.
type Destination struct {
	Neighbour
	Owed   uint64
	Oldest time.Time
}

// Destinations returns the neighbours that have a role: "sink", "lookup" or "store".
func (s Status) Destinations(role string) (all []Destination) {
	for _, neighbour := range s.Neighbours {
		if neighbour.Role == role {
			all = append(all, s.destination(neighbour))
		}
	}
	return all
}

func (s Status) destination(neighbour Neighbour) Destination {
	for _, sink := range s.Sinks {
		if sink.Name == neighbour.Name {
			return Destination{neighbour, sink.Owed, sink.Oldest}
		}
	}
	return Destination{Neighbour: neighbour}
}

// Level judges the destination as of now. A sink is owed records only once it has fallen behind.
func (d Destination) Level(now time.Time) Level {
	switch {
	case d.Down, d.Failing:
		return Trouble
	case d.Owed == 0:
		return Well
	case delayLevel(d.Oldest, now) == Attention:
		return Attention
	}
	return Busy
}

// Outage returns "down for 3s" or "failing for 3s", or else nothing.
func (n Neighbour) Outage(now time.Time) string {
	switch {
	case n.Down:
		return "down for " + text.Age(now.Sub(n.Since))
	case n.Failing:
		return "failing for " + text.Age(now.Sub(n.Since))
	}
	return ""
}

// Debt says what a sink is owed, and how old that is.
func (d Destination) Debt(now time.Time) string {
	if d.Owed == 0 {
		return "is owed nothing"
	}
	return "is owed " + text.Plural(d.Owed, "record") + ", oldest " + text.Age(now.Sub(d.Oldest))
}
