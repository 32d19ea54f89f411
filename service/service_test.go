package service_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/ratchet/ratchet/ratchettest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build compiles testdata/notes in a module of its own, as a user would.
func build(t *testing.T) (binary string) {
	const ratchet = "github.com/ratchet/ratchet"
	root, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	for _, path := range []string{"../go.mod", "../go.sum", "testdata/notes/main.go"} {
		data, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), data, 0o600))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.org/notes", "-require=" + ratchet + "@v0.1.0", "-replace=" + ratchet + "=" + root},
		{"build", "-buildvcs=false", "-o", "notes", "."},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, out)
		}
	}
	return filepath.Join(dir, "notes")
}

type process struct {
	*testing.T
	*exec.Cmd
	log string
}

// start passes on nothing of the test's own environment.
func start(t *testing.T, binary string, environ []string, args ...string) process {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append([]string{"NATS_URL=nats://127.0.0.1:1", "HOST=127.0.0.1", "PORT=0", "TMPDIR=" + t.TempDir()}, environ...)
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return process{t, cmd, log.Name()}
}

// prints waits for a pattern, and returns its last group.
func (p process) prints(pattern string) (group string) {
	p.Helper()
	ratchettest.Eventually(p.T, func() error {
		out, _ := os.ReadFile(p.log)
		match := regexp.MustCompile(pattern).FindSubmatch(out)
		if match == nil {
			return fmt.Errorf("no %q in:\n%s", pattern, out)
		}
		group = string(match[len(match)-1])
		return nil
	})
	return group
}

func (p process) exits(status int) {
	p.Helper()
	if _ = p.Wait(); p.ProcessState.ExitCode() != status {
		p.Errorf("it ended with %v, want status %d:\n%s", p.ProcessState, status, p.prints(`(?s).*`))
	}
}

func serves(t *testing.T, url, text string) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !strings.Contains(string(body), text) {
			err = fmt.Errorf("%s has no %q:\n%.2000s", url, text, body)
		}
		return err
	})
}

func TestAProgramInItsOwnModule(t *testing.T) {
	notes := build(t)

	t.Run("serve", func(t *testing.T) {
		server := ratchettest.NewServer(t)
		bucket, environ := server.Bucket("notes", 1), []string{"NATS_URL=" + server.URL()}
		p := start(t, notes, append(environ, "CONSOLE_PORT=0", "NOTES_GREETING= hello\n", "LOG_LEVEL=INFO"))
		url := "http://127.0.0.1:" + p.prints(`"msg":"starting notes".*"port":(\d+)`)
		serves(t, url+"/readyz", "OK")
		serves(t, url+"/greeting", "hello")
		for key, value := range map[string]string{"note.good": `{"text":"hi"}`, "note.bad": `{}`} {
			_, err := bucket.PutString(t.Context(), key, value)
			must(t, err)
		}
		p.prints(`"msg":"printed","id":"good"`)
		serves(t, url+"/metrics", `ratchet_dead{program="notes",type="note"} 1`)
		serves(t, p.prints(`"url":"(.*?)"`), "1 dead letter")
		start(t, notes, environ, "status").prints(`^Needs attention\n  - 1 dead letter`)
		start(t, notes, environ, "explain", "bad").prints(`State +dead`)
		must(t, p.Process.Signal(syscall.SIGTERM))
		p.exits(0)
		p.prints(`(?s)task ended.*drained and stopped.*cleaned up`)
	})

	t.Run("dev ignores the NATS settings", func(t *testing.T) {
		p := start(t, notes, []string{"NATS_CREDS=missing", "HOST=", "PORT="}, "dev", "--nats-port=0", "--console-port=0")
		conn, err := nats.Connect(p.prints(`NATS +(nats://127.0.0.1:\d+)`))
		must(t, err)
		defer conn.Close()
		must(t, conn.Publish("$KV.notes.note.first", []byte(`{"text":"hi"}`)))
		p.prints(`printed id=first`)
		serves(t, p.prints(`HTTP +(http://127.0.0.1:\d+)`)+"/metrics", "ratchet_events_total")
		serves(t, p.prints(`Console +(\S+)`), "In step")
		must(t, p.Process.Signal(os.Interrupt))
		p.exits(0)
	})

	t.Run("help needs no NATS", func(t *testing.T) {
		help := start(t, notes, nil, "--help")
		help.exits(0)
		help.prints(`(?s)Usage: notes.*dev.*status.*console.*version`)
		start(t, notes, nil, "serve", "--help").prints(`NOTES_GREETING +what /greeting says \(welcome\)`)
		start(t, notes, nil, "statsu").exits(80)
		start(t, notes, nil, "status").exits(2)
	})

	t.Run("a task's failure stops the service", func(t *testing.T) {
		p := start(t, notes, []string{"NOTES_FAIL_AFTER=1ms"})
		p.exits(1)
		p.prints(`(?s)cleaned up.*error: the task failed`)
	})

	t.Run("a bad setting is named and not shown", func(t *testing.T) {
		for _, variable := range []string{"HOST=s3cret:80", "CONSOLE_PORT=s3cret", "NOTES_FAIL_AFTER=s3cret"} {
			p := start(t, notes, []string{variable})
			p.exits(1)
			name, _, _ := strings.Cut(variable, "=")
			if out := p.prints(`.*` + name + ` is unreadable.*`); strings.Contains(out, "s3cret") {
				t.Errorf("it printed %s", out)
			}
		}
	})
}
