package main

import (
	"html/template"
	"math"
	"os"
)

// bar is a comparison's ratio over all rounds.
type bar struct {
	Name              string
	Median, Low, High float64
}

const (
	rowHeight = 20
	// The axis is logarithmic: 1x is at axisStart, and each tenfold is decade further.
	axisStart, decade = 310, 190
)

var plotTemplate = template.Must(template.New("plot").Funcs(template.FuncMap{
	"x":     func(ratio float64) int { return axisStart + int(decade*math.Log10(ratio)) },
	"y":     func(row int) int { return (row + 3) * rowHeight },
	"round": round,
}).Parse(`{{$bottom := y (len .Bars)}}<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {{$bottom}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="18" font-weight="bold">Ratchet's rate over the sequential design's: median and range, on a logarithmic scale</text>
{{- range .Ticks}}
<path d="M{{x .}} 46V{{$bottom}}" stroke="#ddd"/><text x="{{x .}}" y="40" text-anchor="middle" fill="#555">{{.}}x</text>
{{- end}}
{{- range $row, $bar := .Bars}}
<g transform="translate(0 {{y $row}})"><text x="10" y="4">{{.Name}}</text><path d="M{{x 1.0}} 0H{{x .Median}}" stroke="#7fb0e6" stroke-width="12"/><path d="M{{x .Low}} 0H{{x .High}}" stroke="#123" stroke-width="2"/><text x="{{x .High}}" dx="6" y="4">{{round .Median}}x</text></g>
{{- end}}
</svg>
`))

func plot(path string, bars []bar) {
	file := must(os.Create(path)) //nolint:gosec // the user's own flag
	check(plotTemplate.Execute(file, struct {
		Bars  []bar
		Ticks []float64
	}{bars, []float64{1, 3, 10, 30, 100, 300}}))
	check(file.Close())
}
