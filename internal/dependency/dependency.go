// Package dependency keeps the health of a service that a program calls: a sink, a lookup or a store.
package dependency

import (
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// failingAfter is how many different records must fail in a row.
	failingAfter = 5
	// presumeUp ends trouble that nothing has confirmed lately: no record may need the dependency any more.
	presumeUp = time.Minute
	// retryEvery paces the calls that find out whether an outage is over.
	retryEvery = 250 * time.Millisecond
)

// Role is what a dependency is to the program.
type Role string

// The roles.
const (
	Sink   Role = "sink"
	Lookup Role = "lookup"
	Store  Role = "store"
)

// Dependency is one service that we call.
type Dependency struct {
	// Name appears in logs, metrics and status.
	Name string
	Role Role
	log  *slog.Logger

	mu          sync.Mutex
	report      Report
	failed      []string
	lastFailure time.Time
}

// Report is a dependency's health as one instance sees it.
type Report struct {
	Name string `json:"name"`
	Role Role   `json:"role,omitempty"`
	// Down says that it cannot be reached, or is silent. Failing says that it answers, but lately only with errors.
	Down    bool `json:"down"`
	Failing bool `json:"failing,omitempty"`
	// Since and Error describe either.
	Since time.Time `json:"since,omitzero"`
	Error string    `json:"error,omitempty"`
	// Answered and Failed count calls since the instance started.
	Answered int64 `json:"answered"`
	Failed   int64 `json:"failed"`
	Window   int   `json:"window"`
}

// New returns a dependency that is taken to be up.
func New(name string, role Role, log *slog.Logger) *Dependency {
	return &Dependency{Name: name, Role: role, log: log, report: Report{Name: name, Role: role}}
}

// Report returns the dependency's health.
func (d *Dependency) Report() Report {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.troubled() && time.Since(d.lastFailure) > presumeUp {
		d.clear()
	}
	return d.report
}

// Down reports whether the dependency cannot be reached.
func (d *Dependency) Down() bool { return d.Report().Down }

func (d *Dependency) troubled() bool { return d.report.Down || d.report.Failing }

func (d *Dependency) clear() {
	d.report.Down, d.report.Failing, d.report.Since, d.report.Error = false, false, time.Time{}, ""
	d.failed = d.failed[:0]
}

// SetWindow notes how many requests may be unanswered.
func (d *Dependency) SetWindow(size int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.report.Window = size
}

// Answered records a call that worked.
func (d *Dependency) Answered() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.report.Down {
		d.log.Info("neighbour is back", "neighbour", d.Name)
	}
	d.clear()
	d.report.Answered++
}

// Failed records an error in answer to the call for a record. It ends an outage, since something is there to answer.
func (d *Dependency) Failed(record string, cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.report.Down {
		d.clear()
	}
	d.lastFailure = time.Now()
	d.report.Failed++
	if d.report.Failing || slices.Contains(d.failed, record) {
		return
	}
	d.failed = append(d.failed, record)
	if len(d.failed) == failingAfter {
		d.report.Failing, d.report.Since, d.report.Error = true, d.lastFailure, cause.Error()
	}
}

// Unreachable records a call that nothing answered.
func (d *Dependency) Unreachable(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastFailure = time.Now()
	d.report.Failed++
	if !d.report.Down {
		d.clear()
		d.report.Down, d.report.Since, d.report.Error = true, d.lastFailure, cause.Error()
		d.log.Warn("neighbour is down: what needs it waits until it answers", "neighbour", d.Name, "error", cause.Error())
	}
}

// Throttle returns a function for one goroutine that says how much work may start now:
// any amount, or during an outage one item now and then.
func (d *Dependency) Throttle() func(working int) int {
	var last time.Time
	return func(working int) int {
		switch {
		case !d.Down():
			return math.MaxInt
		case working >= failingAfter || time.Since(last) < retryEvery:
			return 0
		}
		last = time.Now()
		return 1
	}
}
