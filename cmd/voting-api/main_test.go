package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ratchet/ratchet/ratchettest"
)

// TestMain puts this binary on PATH as voting-api.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"voting-api": main}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// process is a running voting-api.
type process struct {
	t    *testing.T
	cmd  *exec.Cmd
	port int
	log  string
	temp string // its TMPDIR
}

// launch passes on nothing of the test's own environment.
func launch(t *testing.T, environ []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, port: freePort(t), log: filepath.Join(t.TempDir(), "log"), temp: t.TempDir()}
	log, err := os.Create(p.log)
	must(t, err)
	defer log.Close()
	p.cmd = exec.CommandContext(t.Context(), "voting-api", args...)
	p.cmd.Env = append([]string{"NATS_URL=nats://127.0.0.1:" + fmt.Sprint(freePort(t)), fmt.Sprint("PORT=", p.port), "TMPDIR=" + p.temp}, environ...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	must(t, p.cmd.Start())
	t.Cleanup(func() {
		if _ = p.cmd.Wait(); t.Failed() {
			t.Logf("voting-api printed:\n%s", p.output())
		}
	})
	return p
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func (p *process) output() string {
	text, err := os.ReadFile(p.log)
	must(p.t, err)
	return string(text)
}

func (p *process) prints(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		ratchettest.Until(p.t, "it prints "+text, func() bool { return strings.Contains(p.output(), text) })
	}
}

func (p *process) neverPrinted(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.output(), text) {
			p.t.Errorf("it printed %q", text)
		}
	}
}

// answers waits until a GET of path gives this status, and a body that holds text.
func (p *process) answers(path string, status int, text string) {
	p.t.Helper()
	ratchettest.Eventually(p.t, func() error {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", p.port, path))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != status || !strings.Contains(string(body), text)) {
			err = fmt.Errorf("GET %s gives %s: %s", path, response.Status, body)
		}
		return err
	})
}

// stop expects a clean exit on SIGTERM.
func (p *process) stop() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	must(p.t, p.cmd.Wait())
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	launch(t, nil, "--help").prints("Usage: voting-api", "dev", "version")
	launch(t, nil, "serve", "--help").prints("NATS_CREDS", "voting-service-kv-consumer")
	launch(t, nil, "version").prints("voting-api (devel)")
}
