package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"fraud": main}) }

// runUntil runs the example, kills it when it prints last, and returns what it has printed.
func runUntil(t *testing.T, dir, last string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "fraud", "-dir", dir)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if printed.WriteString(lines.Text() + "\n"); lines.Text() == last {
			_ = cmd.Process.Kill()
		}
	}
	if err := cmd.Wait(); (err == nil) != (last == "never") {
		t.Fatalf("it ended with %v after:\n%s", err, &printed)
	}
	return printed.String()
}

func TestItGoesOnWhereItWasKilled(t *testing.T) {
	dir := t.TempDir()
	printed := runUntil(t, dir, "pay-2: held") + runUntil(t, dir, "pay-2: declined") + runUntil(t, dir, "never")
	for _, once := range []string{"pay-1: risk", "pay-2: risk", "pay-2: the owner did not confirm", "pay-3: risk"} {
		if strings.Count(printed, once) != 1 {
			t.Errorf("want %q once in:\n%s", once, printed)
		}
	}
	ledger, err := os.ReadFile(filepath.Join(dir, "ledger"))
	if want := "pay-1 approved\npay-2 held\npay-2 declined\npay-3 approved\n"; err != nil || string(ledger) != want {
		t.Errorf("the ledger is %q, %v; want %q", ledger, err, want)
	}
}
