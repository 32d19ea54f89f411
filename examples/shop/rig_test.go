package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratchet/ratchet/internal/embedded"
	"github.com/ratchet/ratchet/internal/pgtest"
)

// TestMain lets the test binary stand in for the shop and for a NATS server, so that each can be killed.
func TestMain(m *testing.M) {
	switch os.Getenv("SHOP_TEST_ROLE") {
	case "shop":
		program.Config.Lease, program.Config.Settle = 2*time.Second, 2*time.Second
		go exitWithTheTest()
		main()
	case "nats":
		port, _ := strconv.Atoi(os.Args[2])
		if _, err := embedded.Start(embedded.Options{Dir: os.Args[1], Port: port}); err != nil {
			log.Fatal(err)
		}
		exitWithTheTest()
	}
	os.Exit(m.Run())
}

func exitWithTheTest() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// rig is the shop's servers. PostgreSQL and NATS are its own.
type rig struct {
	*testing.T
	postgres *pgtest.Server
	db       *pgxpool.Pool
	nats     *process
	// index and store are URLs.
	index, store string
	env          []string
}

func newRig(t *testing.T) *rig {
	search, fga := os.Getenv("TEST_OPENSEARCH_URL"), os.Getenv("TEST_OPENFGA_URL")
	if search == "" || fga == "" {
		const needs = "needs TEST_OPENSEARCH_URL and TEST_OPENFGA_URL; .ci/run has both"
		if os.Getenv("CI") == "true" {
			t.Fatal(needs)
		}
		t.Skip(needs)
	}
	alias := "shop-test-" + strings.ToLower(rand.Text()[:8])
	r := &rig{T: t, postgres: pgtest.NewServer(t), index: search + "/" + alias}
	t.Cleanup(func() { r.must(call(http.MethodDelete, r.index+"*", "", nil)) })

	var store struct{ ID string }
	r.must(call(http.MethodPost, fga+"/stores", `{"name": "shop"}`, &store))
	r.store = fga + "/stores/" + store.ID
	t.Cleanup(func() { r.must(call(http.MethodDelete, r.store, "", nil)) })
	r.must(call(http.MethodPost, r.store+"/authorization-models", r.file("model.json"), nil))

	var err error
	r.db, err = pgxpool.New(t.Context(), r.postgres.URL())
	r.must(err)
	t.Cleanup(r.db.Close)
	r.exec(r.file("schema.sql"))

	port, err := embedded.FreePort()
	r.must(err)
	r.env = []string{
		fmt.Sprint("NATS_URL=nats://127.0.0.1:", port), "DATABASE_URL=" + r.postgres.URL(), "OPENSEARCH_URL=" + search, "OPENSEARCH_ALIAS=" + alias,
		"FGA_API_URL=" + fga, "FGA_STORE_ID=" + store.ID, "HOST=127.0.0.1", "PORT=0", "LOG_LEVEL=warn",
	}
	r.nats = r.start("nats", t.TempDir(), strconv.Itoa(port))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) file(name string) string {
	text, err := os.ReadFile(name)
	r.must(err)
	return string(text)
}

func (r *rig) exec(sql string) {
	r.Helper()
	_, err := r.db.Exec(r.Context(), sql)
	r.must(err)
}

type process struct {
	rig  *rig
	role string
	args []string
	cmd  *exec.Cmd
}

func (r *rig) command(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append([]string{"SHOP_TEST_ROLE=" + role, "GORACE=halt_on_error=1"}, r.env...)
	_, err := cmd.StdinPipe()
	r.must(err)
	return cmd
}

func (r *rig) start(role string, args ...string) *process {
	p := &process{rig: r, role: role, args: args}
	p.start()
	r.Cleanup(p.kill)
	return p
}

func (p *process) start() {
	p.cmd = p.rig.command(p.role, p.args...)
	output := p.rig.Output()
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.rig.must(p.cmd.Start())
}

// kill fails the test if the process had ended by itself.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	if _ = p.cmd.Wait(); p.cmd.ProcessState.Exited() {
		p.rig.Errorf("the %s ended: %s", p.role, p.cmd.ProcessState)
	}
}

func call(method, url, body string, reply any) error {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= 300:
		return fmt.Errorf("%s %s: %s", method, url, bytes.TrimSpace(text))
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(text, reply)
}
