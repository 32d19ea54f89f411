package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ratchettest"
)

// command runs voting-api to its end.
func command(t *testing.T, environ []string, args ...string) (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "voting-api", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"GORACE=atexit_sleep_ms=0"}, environ...), &out, &errOut
	_ = cmd.Run()
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func TestVerifyAgainstRealStores(t *testing.T) {
	t.Parallel()
	stores, server := newRealStores(t), ratchettest.NewServer(t)
	platform, err := lfxtest.Start(t.Context(), server.Connect())
	must(t, err)
	stores.follow(platform)
	records, err := loadElection(t.Context(), platform)
	must(t, err)
	put := func(key, format string, args ...any) {
		_, err := platform.Source.Put(t.Context(), key, fmt.Appendf(nil, format, args...))
		must(t, err)
		records++
	}
	put("itx-poll.odd", `{"poll_id":"odd","project_id":%q,"name":"{{ x }} <é> \u2028","description":%q,"num_winners":9007199254740993}`,
		sampleProject, strings.Repeat("é", 20000))
	for _, id := range []string{"lost", "aged", "shared", "deleted", "hidden", "retyped", "exposed"} {
		put("itx-poll-vote."+id, `{"vote_id":%q,"poll_id":"odd","username":"auth0|%[1]s","vote_status":"responded"}`, id)
	}

	environ := []string{"NATS_URL=" + server.URL(), "OPENSEARCH_URL=" + stores.search, "OPENSEARCH_INDEX=" + stores.index,
		"OPENFGA_API_URL=" + stores.fga, "OPENFGA_STORE_ID=" + stores.fgaID}
	service := launch(t, environ)
	ratchettest.Until(t, "all is indexed", func() bool { return len(platform.Indexer.Objects()) == records })
	must(t, platform.Source.Delete(t.Context(), "itx-poll-vote.deleted"))

	// What other services own, in more than one page of each store.
	others := []tuple{{"vote:odd", "participant", "user:p"}, {"vote:odd", "vote_for_participant_result_access", "vote:odd"}, {"vote:not-ours", "participant", "user:p"}}
	for i := range 150 {
		others = append(others, tuple{fmt.Sprint("project:", i), "writer", "user:w"})
	}
	stores.change("writes", others...)
	stores.document("PUT", "/_doc/meeting:m", json.RawMessage(`{"object_type":"meeting","object_id":"m","data":{"a":1}}`))

	// finds runs verify once nothing is in flight.
	finds := func(want []string, args ...string) {
		t.Helper()
		var report struct {
			Drift   []ops.Drift
			Summary ops.Report
		}
		var status int
		ratchettest.Until(t, "nothing is in flight", func() bool {
			stores.document("POST", "/_refresh", nil)
			report.Drift = nil // or a second try keeps fields of the first
			var stdout, stderr string
			if stdout, stderr, status = command(t, environ, append([]string{"verify", "--json"}, args...)...); json.Unmarshal([]byte(stdout), &report) != nil {
				t.Fatalf("verify printed %s%s", stdout, stderr)
			}
			return report.Summary.InFlight == 0
		})
		var got []string
		for _, drift := range report.Drift {
			got = append(got, fmt.Sprint(drift.Object, " ", drift.Sink, " ", drift.Kind, " ", drift.Fields))
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" || report.Summary.Checked != uint64(records) || (status == 1) != (want != nil && args == nil) {
			t.Fatalf("exit status %d, %+v, drift (-want +got):\n%s", status, report.Summary, diff)
		}
	}
	finds(nil)

	stores.document("DELETE", "/_doc/vote_response:lost", nil)
	stores.document("POST", "/_update/vote_response:aged", json.RawMessage(`{"doc":{"data":{"vote_status":"awaiting_response"}}}`))
	stores.document("PUT", "/_doc/vote_result:stray", json.RawMessage(`{"object_type":"vote_result","object_id":"stray","data":{"poll_id":"stray"}}`))
	stores.change("writes", tuple{"vote_response:stray", "owner", "user:x"}, tuple{"vote_response:stray", "vote", "vote:odd"},
		tuple{"vote_response:shared", "owner", "user:x"}, tuple{"vote_response:deleted", "owner", "user:x"})
	for object, fields := range map[string]string{
		"vote_response:hidden":  `"latest":false,"tags":7`,
		"vote_response:retyped": `"object_type":"meeting","object_ref":"meeting:retyped"`,
		"vote:odd":              `"access_check_query":"project:x#viewer","history_check_query":"project:x#viewer"`,
		"vote_response:exposed": `"deleted_at":"2026-01-01T00:00:00Z"`,
	} {
		stores.document("POST", "/_update/"+object, json.RawMessage(`{"doc":{`+fields+`}}`))
	}
	drift := []string{
		"vote:odd indexer stale [access_check_query history_check_query]",
		"vote_response:aged indexer stale [data.vote_status]",
		"vote_response:deleted access stray []",
		"vote_response:exposed indexer stale [deleted_at]",
		"vote_response:hidden indexer stale [latest tags]",
		"vote_response:lost indexer missing []",
		"vote_response:retyped indexer stale [object_ref object_type]",
		"vote_response:shared access stale [owner]",
		"vote_response:stray access stray []",
		"vote_result:stray indexer stray []",
	}
	finds(drift)
	finds(drift, "--repair", "--yes")
	finds(nil)
	if held := stores.tuples("vote:odd"); !slices.Contains(held, others[0]) || !slices.Contains(held, others[1]) {
		t.Errorf("another service's tuple is gone from %v", held)
	}

	// What the indexer cannot be told to remove. It would take "aged#x" for "aged".
	ballot := json.RawMessage(`{"object_type":"vote_response","object_id":"aged","latest":true,"data":{"poll_answers":["secret"]}}`)
	unreachable := []string{"/_doc/legacy-1", "/_doc/vote_response:aged%23x"}
	for _, path := range unreachable {
		stores.document("PUT", path+"?refresh=true", ballot)
	}
	applied := platform.Indexer.Requests()
	stdout, stderr, status := command(t, environ, "verify", "--repair", "--yes")
	if status != 1 || strings.Count(stdout, "remove it by hand") != 2 || !strings.Contains(stdout, `vote_response:aged  it is stored as "legacy-1"`) ||
		strings.Contains(stdout, "Queued") || strings.Contains(stdout, "secret") || platform.Indexer.Requests() != applied {
		t.Errorf("status %d, and %d messages to the indexer: %s%s", status, platform.Indexer.Requests()-applied, stdout, stderr)
	}
	for _, path := range unreachable {
		stores.document("DELETE", path, nil)
	}

	// More strays than one page of a search holds.
	var bulk strings.Builder
	for i := range 1050 {
		fmt.Fprintf(&bulk, `{"index":{"_id":"vote:s%d"}}`+"\n"+`{"object_type":"vote","object_id":"s%[1]d","data":{}}`+"\n", i)
	}
	stores.document("POST", "/_bulk?refresh=true", bulk.String())
	if stdout, _, _ := command(t, environ, "verify"); !strings.Contains(stdout, "0 missing, 0 stale, 1,050 should be gone") {
		t.Errorf("verify ends with %q", stdout[max(0, len(stdout)-200):])
	}

	// A wrong setting is an error that names it, and never an empty store.
	for _, setting := range []string{"OPENSEARCH_INDEX=absent", "OPENFGA_STORE_ID=01ARZ3NDEKTSV4RRFFQ69G5FAV"} {
		name, _, _ := strings.Cut(setting, "=")
		if stdout, stderr, status := command(t, append(slices.Clone(environ), setting), "verify"); status != 2 || stdout != "" || !strings.Contains(stderr, name) {
			t.Errorf("with %s: status %d: %s%s", setting, status, stdout, stderr)
		}
	}
	service.stop()
}
