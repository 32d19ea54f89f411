package dependency

import "time"

const (
	minWindow   = 4
	firstWindow = 16
	maxWindow   = 1024

	// The window grows while answers take less than twice the dependency's best time, held within these bounds.
	minTarget = 200 * time.Millisecond
	maxTarget = 2 * time.Second

	maxPatience = time.Minute
)

// window is how many calls may be unanswered, and for how long.
type window struct {
	size     float64
	best     time.Duration
	timeout  time.Duration
	patience time.Duration
}

func newWindow(timeout time.Duration) window {
	return window{size: firstWindow, best: maxTarget, timeout: timeout, patience: timeout}
}

// observe adjusts to one answer. Only a window that is the bottleneck has earned growth.
func (w *window) observe(latency time.Duration, backlog bool) {
	// At the smallest window the delay is the dependency's own, not our queue's.
	if latency < w.best || w.size == minWindow {
		w.best = latency
	}
	switch {
	case latency > min(max(2*w.best, minTarget), maxTarget):
		w.size = max(w.size-0.5, minWindow)
	case backlog:
		w.size = min(w.size+1, maxWindow)
	}
	w.patience = max(w.timeout, min(2*latency, maxPatience))
}
