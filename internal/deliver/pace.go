package deliver

import "time"

// A sink that answers only with errors is retried at this pace.
const (
	retriesAtOnce = 25
	retriesEvery  = 250 * time.Millisecond
)

// Pace returns the Room of a durable queue that feeds the line: as much as the sink can start on soon.
// If the queue holds retries, they also slow down while the sink fails whatever it gets.
func (l *Line) Pace(retries bool) func(working int) int {
	throttle := l.Throttle()
	var last time.Time
	return func(working int) int {
		health := l.Report()
		switch {
		case health.Down:
			return throttle(working + l.unanswered())
		case retries && health.Failing && time.Since(last) < retriesEvery:
			return 0
		}
		capacity := l.Capacity()
		room := capacity - max(working, l.unanswered())
		if room < capacity/4 && working > 0 {
			return 0 // wait for enough to be worth a batch
		}
		if retries && health.Failing {
			last = time.Now()
			return min(room, retriesAtOnce)
		}
		return room
	}
}

// unanswered counts the background parcels, some of which may be of records that their queue has let go of.
func (l *Line) unanswered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.classes[Background].held
}
