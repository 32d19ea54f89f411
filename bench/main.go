// Command bench measures Ratchet beside the sequential designs that it replaces, on embedded NATS.
// It prints each figure's median and spread over several rounds. Run it on an idle machine.
package main

import (
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strconv"
)

// comparison is one named measurement. Each round calls run on a new rig.
type comparison struct {
	name string
	run  func(r *rig) []figure
	// long comparisons take minutes, and run only with -long.
	long bool
}

// figure is one number from one round.
type figure struct {
	name  string
	value float64
	unit  string
}

const againstSequential = "against the sequential design"

// ratio returns two rates and how they compare.
func ratio(name string, baseline, ours float64) []figure {
	return []figure{{name, ours / baseline, "x"}, {"  ratchet", ours, "/s"}, {"  baseline", baseline, "/s"}}
}

var (
	pattern = flag.String("run", "", "run only the comparisons whose names match this regular expression")
	rounds  = flag.Int("rounds", 3, "how many times to run each comparison")
	scale   = flag.Float64("scale", 1, "multiply every count of records by this")
	long    = flag.Bool("long", false, "also run the comparisons on a million records")
	binary  = flag.String("nats-server", "", "a nats-server executable to run in place of the embedded one")
	picture = flag.String("plot", "", "draw the ratios to the sequential design in this SVG file")
)

func main() {
	log.SetFlags(0)
	if runChild() {
		return
	}
	flag.Parse()
	wanted := must(regexp.Compile(*pattern))
	var bars []bar
	for _, c := range slices.Concat(syncCases(), viewCases(), inboxCases(), opsCases(), searchCases(), tableCases(), accessCases()) {
		if wanted.MatchString(c.name) && (*long || !c.long) {
			bars = append(bars, measure(c)...)
		}
	}
	if *picture != "" {
		plot(*picture, bars)
	}
}

// measure prints a comparison's figures, and returns those that belong in the plot.
func measure(c comparison) (bars []bar) {
	var results [][]figure
	for range max(*rounds, 1) {
		r := newRig()
		results = append(results, c.run(r))
		r.close()
	}
	fmt.Println(c.name)
	for i, f := range results[0] {
		var values []float64
		for _, round := range results {
			values = append(values, round[i].value)
		}
		slices.Sort(values)
		b := bar{c.name, values[len(values)/2], values[0], values[len(values)-1]}
		fmt.Printf("  %-52s %9s %-4s (%s to %s)\n", f.name, round(b.Median), f.unit, round(b.Low), round(b.High))
		if f.name == againstSequential {
			bars = append(bars, b)
		}
	}
	return bars
}

// round keeps three significant digits.
func round(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it was just formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
