package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

// A printer is the only way to the terminal, and escapes all that passes.
type printer struct {
	stdout, stderr io.Writer
	json           bool
	err            error // the first failed write
	bar            *progressbar.ProgressBar
	phase          string
}

func newPrinter(stdout, stderr io.Writer, asJSON bool) *printer {
	return &printer{stdout: stdout, stderr: stderr, json: asJSON}
}

func (p *printer) write(s string) {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	if _, err := io.WriteString(p.stdout, s); p.err == nil {
		p.err = err
	}
}

// result prints value with --json, and otherwise calls describe.
func (p *printer) result(value any, describe func()) {
	p.endProgress()
	if p.json {
		p.write(p.encode(value) + "\n")
	} else {
		describe()
	}
}

// encode returns JSON in which no character is hidden: encoding/json leaves DEL,
// the C1 controls and the direction overrides as they are.
func (p *printer) encode(value any) string {
	data, err := json.Marshal(value)
	if p.err == nil {
		p.err = err
	}
	var out strings.Builder
	for _, r := range string(data) {
		if !text.Hidden(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func (p *printer) line(format string, args ...any) {
	p.write(text.Line(fmt.Sprintf(format, args...)) + "\n")
}

// remark prints a line that is not part of the result.
func (p *printer) remark(format string, args ...any) {
	p.endProgress()
	_, _ = fmt.Fprintln(p.stderr, text.Line(fmt.Sprintf(format, args...)))
}

// A table is rows of cells, which are printed in aligned columns.
type table [][]string

func (t *table) row(cells ...string) { *t = append(*t, cells) }

func (p *printer) table(indent string, rows table) {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Line(cell)
		}
		_, _ = fmt.Fprintln(columns, indent+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = columns.Flush()
	p.write(out.String())
}

// progress draws a bar for each phase of long work, on a terminal only.
func (p *printer) progress(now ops.Progress) {
	if !isTerminal(p.stderr) {
		return
	}
	total := int64(-1) // unknown: a spinner
	if now.Total > 0 {
		total = int64(max(now.Total, now.Done+1)) // it is an estimate, and a full bar stops drawing
	}
	if p.bar == nil || p.phase != now.Phase {
		p.endProgress()
		p.phase = now.Phase
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetDescription(now.Phase),
			progressbar.OptionShowCount(), progressbar.OptionSetWidth(24), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	if total > 0 && total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(int64(now.Done))
}

func (p *printer) endProgress() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
