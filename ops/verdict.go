package ops

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/audit"
	"github.com/ratchet/ratchet/ops/internal/text"
)

const (
	// A change that is younger than usualDelay is on its way, and one that is older than longDelay needs a look.
	usualDelay = 5 * time.Second
	longDelay  = 5 * time.Minute
)

// A Level says how much a finding matters.
type Level string

// The levels, from the best to the worst.
const (
	Well      Level = "well"      // everything is in step
	Busy      Level = "busy"      // work is under way, and ends by itself
	Attention Level = "attention" // changes flow, but some records need a person
	Trouble   Level = "trouble"   // changes do not flow, or not everywhere
)

var levels = []Level{Trouble, Attention, Busy, Well}

// A Verdict is a Status in a word, with its reasons. The status command and the console show the same one.
type Verdict struct {
	Level Level `json:"level"`
	// Findings has the worst first. There are none when all is well.
	Findings []Finding `json:"findings,omitempty"`
}

// A Finding is one reason why a program is not in step.
type Finding struct {
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Command, if set, has the arguments of the command that shows more.
	Command []string `json:"command,omitempty"`
}

// Headline returns the level in words.
func (v Verdict) Headline() string {
	return map[Level]string{Well: "In step", Busy: "Catching up", Attention: "Needs attention", Trouble: "In trouble"}[v.Level]
}

type findings []Finding

func (f *findings) add(level Level, command []string, format string, args ...any) {
	*f = append(*f, Finding{level, fmt.Sprintf(format, args...), command})
}

// judge returns the verdict. An instance that has been silent for longer than late has missed a heartbeat.
func (s Status) judge(late time.Duration) Verdict {
	var f findings
	s.judgeInstances(&f, late)
	s.judgeFlow(&f)
	s.judgeRecords(&f)
	s.judgeActivities(&f)
	if len(f) == 0 {
		return Verdict{Level: Well}
	}
	slices.SortStableFunc(f, func(x, y Finding) int {
		return cmp.Compare(slices.Index(levels, x.Level), slices.Index(levels, y.Level))
	})
	return Verdict{f[0].Level, f}
}

func (s Status) judgeInstances(f *findings, late time.Duration) {
	if len(s.Instances) == 0 {
		f.add(Trouble, nil, "No instance is running; changes are kept until one starts")
	}
	for _, instance := range s.Instances {
		switch silence := s.Time.Sub(instance.Seen); {
		case silence > late:
			f.add(Attention, nil, "The instance on %s has been silent for %s", instance.Host, text.Age(silence))
		case instance.Problem != "" && s.Time.Sub(instance.Started) < late:
			f.add(Busy, nil, "The instance on %s has just started, and is not ready yet", instance.Host)
		case instance.Problem != "":
			f.add(Trouble, nil, "The instance on %s is not ready: %s", instance.Host, instance.Problem)
		}
	}
}

func (s Status) judgeFlow(f *findings) {
	for _, neighbour := range s.Neighbours {
		d := s.destination(neighbour)
		switch level, outage := d.Level(s.Time), d.Outage(s.Time); {
		case outage != "" && d.Owed > 0:
			f.add(level, nil, "The sink %s has been %s, and %s: %s", d.Name, outage, d.Debt(s.Time), d.Error)
		case outage != "":
			f.add(level, nil, "The %s %s has been %s: %s", d.Role, d.Name, outage, d.Error)
		case level != Well:
			f.add(level, nil, "The sink %s %s", d.Name, d.Debt(s.Time))
		}
	}
	for _, source := range s.Sources {
		if level := source.Level(s.Time); level != Well {
			f.add(level, nil, "The %s %s: %s", source.Kind, source.Name, source.Describe(s.Time))
		}
	}
}

func (s Status) judgeRecords(f *findings) {
	if s.Audit != nil && s.Audit.Vanished > 0 {
		f.add(Attention, []string{"vanished", "list"}, "%s vanished, and will stay live until that is confirmed", text.Plural(s.Audit.Vanished, "record"))
	}
	if s.Dead.Total > 0 {
		f.add(Attention, []string{"dead", "list"}, "%s%s", text.Plural(s.Dead.Total, "dead letter"), s.Dead.mostly())
	}
	if s.Waiting.Total > 0 {
		f.add(Attention, []string{"waiting"}, "%s waiting%s", text.Plural(s.Waiting.Total, "record"), s.Waiting.mostly())
	}
}

func (s Status) judgeActivities(f *findings) {
	if s.Audit != nil && s.Audit.Cause != "" && s.Audit.Cause != string(audit.Routine) {
		f.add(Busy, nil, "The audit is checking every record (%s)", s.Audit.Cause)
	}
	for _, resync := range s.Resyncs {
		f.add(Busy, nil, "A resync (%s) has done %s of about %s", resync.Cause, text.Count(resync.Done), text.Plural(resync.Total, "record"))
	}
	for _, a := range s.Activities {
		if a.Problem != "" {
			f.add(Attention, []string{a.Kind}, "%s: %s", a.Title(), a.Problem)
		} else if a.Total > 0 {
			f.add(Busy, []string{a.Kind}, "%s has done %s of %s", a.Title(), text.Count(a.Done), text.Count(a.Total))
		}
	}
}

// mostly names the cause of over half, if there is one.
func (t Tally) mostly() string {
	switch {
	case len(t.Causes) == 0 || t.Causes[0].Count*2 <= t.Total:
		return ""
	case t.Causes[0].Count >= t.Total:
		return ": " + t.Causes[0].Cause
	}
	return ", most of them: " + t.Causes[0].Cause
}

// Others counts the records whose cause is not among Causes.
func (t Tally) Others() uint64 {
	rest := t.Total
	for _, cause := range t.Causes {
		rest -= min(rest, cause.Count)
	}
	return rest
}

// Level judges the source's backlog as of now.
func (s Source) Level(now time.Time) Level {
	if s.Problem != "" {
		return Trouble
	}
	return delayLevel(s.Oldest, now)
}

func delayLevel(oldest, now time.Time) Level {
	switch age := now.Sub(oldest); {
	case oldest.IsZero(), age < usualDelay:
		return Well
	case age < longDelay:
		return Busy
	}
	return Attention
}
