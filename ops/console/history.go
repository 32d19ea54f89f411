package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

const (
	chartSpan = time.Minute
	// staleAfter is the longest gap that a rate is taken over. Nothing is sampled
	// while nobody looks, so that an open console costs NATS nothing.
	staleAfter = 30 * time.Second
)

// A sample is the flow at one moment. Rates are per second.
type sample struct {
	Time             time.Time
	In, Out, Backlog float64
	Handled, Calls   map[string]float64
	Owed             map[string]uint64
}

// A meter turns one instance's counters into rates, from beat to beat.
type meter struct {
	last           ops.Instance
	handled, calls map[string]float64
}

// history keeps the samples that the charts show.
type history struct {
	meters  map[string]meter
	samples []sample
}

// add records a status, and returns the samples up to it.
func (h *history) add(status ops.Status) []sample {
	backlog, _ := status.Backlog()
	owed := map[string]uint64{}
	var mostOwed uint64
	for _, sink := range status.Sinks {
		owed[sink.Name], mostOwed = sink.Owed, max(mostOwed, sink.Owed)
	}
	now := sample{Time: status.Time, Backlog: float64(backlog + mostOwed), Owed: owed, Handled: map[string]float64{}, Calls: map[string]float64{}}
	meters := make(map[string]meter, len(status.Instances))
	for _, instance := range status.Instances {
		m := h.meters[instance.ID].next(instance)
		meters[instance.ID] = m
		now.In += addRates(now.Handled, m.handled)
		now.Out += addRates(now.Calls, m.calls)
	}
	h.meters = meters
	h.samples = append(slices.DeleteFunc(h.samples, func(s sample) bool { return now.Time.Sub(s.Time) > chartSpan }), now)
	return slices.Clone(h.samples)
}

func (m meter) next(now ops.Instance) meter {
	switch gap := now.Seen.Sub(m.last.Seen); {
	case gap <= 0:
		return m
	case gap > staleAfter:
		return meter{last: now}
	default:
		return meter{now, rates(m.last.Handled, now.Handled, gap), rates(m.last.Calls, now.Calls, gap)}
	}
}

func rates(before, after map[string]uint64, gap time.Duration) map[string]float64 {
	perSecond := make(map[string]float64, len(after))
	for name, count := range after {
		perSecond[name] = float64(count-min(count, before[name])) / gap.Seconds()
	}
	return perSecond
}

func addRates(into, from map[string]float64) (sum float64) {
	for name, perSecond := range from {
		into[name] += perSecond
		sum += perSecond
	}
	return sum
}

// outlook says when a sink will have caught up, from how its debt has shrunk since its peak.
func outlook(samples []sample, sink string) string {
	peak, now := samples[0], samples[len(samples)-1]
	for _, s := range samples {
		if s.Owed[sink] >= peak.Owed[sink] {
			peak = s
		}
	}
	owed := now.Owed[sink]
	switch paid := peak.Owed[sink] - owed; {
	case paid > 0:
		left := time.Duration(float64(now.Time.Sub(peak.Time)) * float64(owed) / float64(paid))
		return "At this pace it catches up in about " + text.Age(max(left, time.Second)) + "."
	case now.Time.Sub(samples[0].Time) < 5*time.Second || samples[max(0, len(samples)-5)].Owed[sink] == 0:
		return "Its pace is not known yet."
	}
	return "It is not catching up."
}

// A chart is a line in a box of 100 by 100, with its labels.
type chart struct{ Title, Level, Now, Top, Span, Line, Area string }

func plot(title, level string, samples []sample, value func(sample) float64, format func(float64) string) chart {
	last, top := samples[len(samples)-1], 10.0
	for _, s := range samples {
		top = max(top, value(s))
	}
	step := math.Pow(10, math.Floor(math.Log10(top)))
	top = math.Ceil(top/step) * step
	x := func(s sample) float64 { return 100 - 100*last.Time.Sub(s.Time).Seconds()/chartSpan.Seconds() }
	var line strings.Builder
	for _, s := range samples {
		fmt.Fprintf(&line, "%.1f,%.1f ", x(s), 100-100*value(s)/top)
	}
	area := fmt.Sprintf("%s100,100 %.1f,100", &line, x(samples[0]))
	return chart{title, level, format(value(last)), format(top), fmt.Sprintf("%.0fs", chartSpan.Seconds()), line.String(), area}
}

func whole(n float64) string { return text.Count(uint64(math.Round(n))) }

func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 0.95 {
		return fmt.Sprintf("%.1f/s", perSecond)
	}
	return whole(perSecond) + "/s"
}
