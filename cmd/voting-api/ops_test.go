package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
)

// tells runs a command until it prints the pattern.
func tells(t *testing.T, environ []string, pattern string, args ...string) {
	t.Helper()
	ratchettest.Eventually(t, func() error {
		if stdout, stderr, _ := command(t, environ, args...); !regexp.MustCompile(pattern).MatchString(stdout + stderr) {
			return fmt.Errorf("%s printed no %q:\n%s%s", args, pattern, stdout, stderr)
		}
		return nil
	})
}

func TestDevButtons(t *testing.T) {
	t.Parallel()
	natsPort, consolePort := fmt.Sprint(freePort(t)), fmt.Sprint(freePort(t))
	dev, environ := launch(t, nil, "dev", "--nats-port", natsPort, "--console-port", consolePort), []string{"NATS_URL=nats://127.0.0.1:" + natsPort}
	dev.prints("The console is at http://127.0.0.1:" + consolePort)
	click := func(button int) {
		response, err := http.Post(fmt.Sprintf("http://127.0.0.1:%s/actions/%d", consolePort, button), "", nil)
		must(t, err)
		must(t, response.Body.Close())
	}

	click(1)
	tells(t, environ, `12 +needs vote:late-poll-1`, "waiting")
	tells(t, environ, `voting-api explain itx-poll.late-poll-1`, "explain", "vote_response:voter-1")
	click(1)
	tells(t, environ, `State +live(.|\n)*to indexer(.|\n)*to access`, "explain", "itx-poll-vote.voter-1")

	click(2)
	tells(t, environ, `itx-poll.bad-poll-1 .*num_winners`, "dead", "list")

	click(0)
	tells(t, environ, `indexer +down for`, "status")
	click(0)
	tells(t, environ, `Backlog: 0\n(.|\n)*Neighbours down: 0\nWaiting: 0\nDead: 1`, "status")
	tells(t, environ, `State +live`, "explain", "vote_response:voter-13")

	tells(t, environ, `OPENSEARCH_URL is not set.*OPENFGA_API_URL is not set`, "verify")
	dev.stop()
}

func TestAlertsUseExportedMetricsAndHaveARunbook(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	platform, err := lfxtest.Start(t.Context(), server.Connect())
	must(t, err)
	_, err = loadElection(t.Context(), platform)
	must(t, err)
	service := launch(t, []string{"NATS_URL=" + server.URL()})

	rules, err := os.ReadFile("../../deploy/helm/voting-api/files/alerts.yaml")
	must(t, err)
	runbook, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	for _, metric := range regexp.MustCompile(`ratchet_[a-z_]+[a-z]\b`).FindAllString(string(rules)+string(runbook), -1) {
		// Only a program that reads a stream or a database has these.
		if metric != "ratchet_dropped" && !strings.HasPrefix(metric, "ratchet_postgres_") {
			service.answers("/metrics", http.StatusOK, "\n"+metric)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(runbook), alert[1]) {
			t.Errorf("the runbook does not cover %s", alert[1])
		}
	}
	service.answers("/", http.StatusNotFound, "") // the console is never on this port
	service.stop()
}
