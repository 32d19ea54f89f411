// Package dependency paces calls to another service, and judges whether it is up.
package dependency

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// downAfter is how many different records must fail in a row.
	downAfter = 5
	// An outage that ends within falseAlarm was more likely a run of refused records. The next one, if it comes
	// within presumeUp, takes four times as many, up to maxDownAfter, so that the records behind them get a turn.
	falseAlarm   = 250 * time.Millisecond
	maxDownAfter = 1280
	// presumeUp ends an outage that nothing has confirmed lately: no record may need the dependency any more.
	presumeUp = 20 * time.Second
)

var (
	// ErrDown fails a call that was never made, because the dependency was found to be down first.
	ErrDown = errors.New("not tried while it is down")
	// ErrTimeout fails a call that got no answer. It may still take effect.
	ErrTimeout = errors.New("no answer")
)

// Dependency is one service that we call.
type Dependency struct {
	// Name appears in logs, metrics and status.
	Name string
	// Proven is a key that the dependency has answered for. Trying it again tells one key's trouble from an outage.
	Proven atomic.Pointer[string]
	log    *slog.Logger

	mu       sync.Mutex
	queues   [2][]*Call // urgent, background
	flying   [2]int
	flights  flights
	window   window
	pumping  bool
	watchdog *time.Timer

	failing     []string
	down        bool
	tolerance   int
	lastFailure time.Time
	onDown      func()
	report      Report
}

// Report is a dependency's health as one instance sees it.
type Report struct {
	Name string `json:"name"`
	Down bool   `json:"down"`
	// Since and Error describe the outage, while Down.
	Since time.Time `json:"since,omitzero"`
	Error string    `json:"error,omitempty"`
	// Answered and Failed count calls since the instance started.
	Answered int64 `json:"answered"`
	Failed   int64 `json:"failed"`
	Window   int   `json:"window"`
}

// Report returns the dependency's health.
func (n *Dependency) Report() Report {
	down := n.Down()
	n.mu.Lock()
	defer n.mu.Unlock()
	report := n.report
	report.Name, report.Down, report.Window = n.Name, down, int(n.window.size)
	if !down {
		report.Since, report.Error = time.Time{}, ""
	}
	return report
}

// New returns a dependency whose calls time out after timeout of silence.
func New(name string, timeout time.Duration, log *slog.Logger) *Dependency {
	return &Dependency{Name: name, log: log, window: newWindow(timeout)}
}

// OnDown sets a function that runs, and must not block, each time the dependency is found to be down.
func (n *Dependency) OnDown(f func()) { n.onDown = f }

// Down reports whether the dependency is taken to be down.
func (n *Dependency) Down() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down && time.Since(n.lastFailure) > presumeUp {
		n.down, n.failing = false, nil
	}
	return n.down
}

// Answered records a sign of health that came from outside a Call.
func (n *Dependency) Answered() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answered()
}

func (n *Dependency) answered() {
	if n.down {
		n.log.Info("neighbour is back", "neighbour", n.Name)
		if time.Since(n.report.Since) < falseAlarm {
			n.tolerance = min(4*max(n.tolerance, downAfter), maxDownAfter)
		}
	}
	n.down, n.failing = false, n.failing[:0]
	n.report.Answered++
}

// Failed records that the work for a record failed. With "" for the record it only prolongs an outage:
// use that for a record that has failed before, whose trouble may be its own.
func (n *Dependency) Failed(record string, cause error) { n.failed(record, false, cause) }

// Unreachable records the failure of a call that no record can be blamed for. That is an outage at once.
func (n *Dependency) Unreachable(cause error) { n.failed("", true, cause) }

func (n *Dependency) failed(record string, certain bool, cause error) {
	n.mu.Lock()
	if n.lastFailure = time.Now(); time.Since(n.report.Since) > presumeUp {
		n.tolerance = 0
	}
	if record != "" && !n.down && !slices.Contains(n.failing, record) {
		n.failing = append(n.failing, record)
	}
	fell := !n.down && (certain || len(n.failing) >= max(n.tolerance, downAfter))
	n.report.Failed++
	if fell {
		n.report.Since, n.report.Error = n.lastFailure, cause.Error()
	}
	var dropped []*Call
	if n.down = n.down || fell; n.down {
		dropped = slices.Concat(n.queues[:]...)
		n.queues = [2][]*Call{}
		n.window.size = minWindow
	}
	n.mu.Unlock()

	for _, call := range dropped {
		call.Work.Done(ErrDown)
	}
	if fell {
		n.log.Warn("neighbour is down: intake pauses until it answers", "neighbour", n.Name, "error", cause.Error())
		if n.onDown != nil {
			n.onDown()
		}
	}
}
