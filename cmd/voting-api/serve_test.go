package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
)

// syncElection loads dev's election, and waits until the index has all of it.
func syncElection(t *testing.T, platform *lfxtest.Platform) {
	t.Helper()
	records, err := loadElection(t.Context(), platform)
	must(t, err)
	ratchettest.Until(t, "the election is indexed", func() bool { return len(platform.Indexer.Objects()) == records })
}

func TestTheServiceWaitsSyncsAndDrains(t *testing.T) {
	t.Parallel()
	server := ratchettest.NewServer(t)
	server.Stop()
	p := launch(t, []string{"NATS_URL=" + strings.Replace(server.URL(), "://", "://me:hunter2@", 1), "LOG_LEVEL=debug", "LOG_ADD_SOURCE="})
	p.prints("Event processing is ENABLED - initializing event processor", "Event processor started in background", "waiting for NATS")
	p.answers("/readyz", http.StatusServiceUnavailable, "NATS")
	p.answers("/livez", http.StatusOK, "")

	server.Start()
	p.answers("/readyz", http.StatusServiceUnavailable, "v1-objects")
	platform, err := lfxtest.Start(t.Context(), server.Connect())
	must(t, err)
	syncElection(t, platform)
	p.answers("/readyz", http.StatusOK, "")
	p.answers("/health", http.StatusOK, "")
	p.answers("/metrics", http.StatusOK, "ratchet_events_total{")
	p.prints(`"msg":"processing vote update","key":"itx-poll.board-election"`,
		`"msg":"successfully sent vote indexer and access messages","vote_id":"board-election"`,
		`"msg":"processing vote response update","key":"itx-poll-vote.dana"`,
		`"msg":"successfully sent vote response indexer and access messages","vote_response_id":"dana"`)

	server.Stop()
	p.answers("/readyz", http.StatusServiceUnavailable, "NATS")
	p.answers("/livez", http.StatusOK, "")
	server.Start()
	p.answers("/readyz", http.StatusOK, "")
	p.stop()
	p.prints("drained and stopped")
	p.neverPrinted("hunter2", "example.org", "Dana Example", "Amara")
	for line := range strings.Lines(p.output()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestTheServiceStopsCleanlyWithoutNATS(t *testing.T) {
	t.Parallel()
	waiting := launch(t, nil)
	waiting.prints("waiting for NATS")
	waiting.stop()

	idle := launch(t, []string{"EVENT_PROCESSING_ENABLED=false"})
	idle.answers("/readyz", http.StatusOK, "")
	idle.stop()
	idle.neverPrinted("NATS")
}

func TestTracesReachTheCollectorAndTheNeighbours(t *testing.T) {
	t.Parallel()
	var exported atomic.Bool
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("example.org")) {
			t.Error("an address is in a trace")
		}
		exported.Store(r.URL.Path == "/v1/traces" && bytes.Contains(body, []byte("voting-api")))
	}))
	t.Cleanup(collector.Close)
	server := ratchettest.NewServer(t)
	js := server.Connect()
	overheard, err := js.Conn().SubscribeSync("lfx.index.vote")
	must(t, err)
	platform, err := lfxtest.Start(t.Context(), js)
	must(t, err)

	p := launch(t, []string{"NATS_URL=" + server.URL(), "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50"})
	syncElection(t, platform)
	ratchettest.Until(t, "spans are exported", exported.Load)
	p.stop()
	msg, err := overheard.NextMsgWithContext(t.Context())
	must(t, err)
	if msg.Header.Get("traceparent") == "" {
		t.Errorf("no trace context among %v", msg.Header)
	}
}

type writeCounter struct {
	writes, split atomic.Int64
	bytes         atomic.Int64
}

func (w *writeCounter) Write(data []byte) (int, error) {
	if !bytes.HasSuffix(data, []byte("\n")) {
		w.split.Add(1)
	}
	w.writes.Add(1)
	w.bytes.Add(int64(len(data)))
	return len(data), nil
}

func TestLogLinesAreBatchedWholeAndFlushedUnasked(t *testing.T) {
	const lines, line = 10_000, "a line of some length\n"
	var out writeCounter
	buffer := newLogBuffer(&out)
	for range lines {
		_, err := buffer.Write([]byte(line))
		must(t, err)
	}
	ratchettest.Until(t, "every line is out", func() bool { return out.bytes.Load() == int64(lines*len(line)) })
	if out.writes.Load() > lines/10 || out.split.Load() > 0 {
		t.Errorf("%d writes, of which %d split a line", out.writes.Load(), out.split.Load())
	}
}
