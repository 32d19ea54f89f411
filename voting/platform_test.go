package voting_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ratchettest"
	"github.com/ratchet/ratchet/voting"
)

const (
	projectUID   = "11111111-1111-4111-8111-111111111111"
	committeeUID = "22222222-2222-4222-8222-222222222222"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// platform is a running sync among stand-ins, whose mapper knows project P and committee C.
type platform struct {
	*lfxtest.Platform
	t  *testing.T
	js jetstream.JetStream

	mu  sync.Mutex
	log strings.Builder
}

func start(t *testing.T, opts lfx.Options) *platform {
	t.Parallel()
	server := ratchettest.NewServer(t)
	p := &platform{t: t, js: server.Connect()}
	var err error
	p.Platform, err = lfxtest.Start(t.Context(), p.js)
	must(t, err)
	must(t, p.Mapper.Map(t.Context(), "project", "P", projectUID))
	must(t, p.Mapper.Map(t.Context(), "committee", "C", committeeUID))

	js := server.Connect()
	engine, err := ratchet.New(js, ratchet.Config{
		Name: "voting", Bucket: "v1-objects", Markers: "v1-mappings", Logger: slog.New(slog.NewTextHandler(p, nil)),
	})
	must(t, err)
	voting.Sync(engine, lfx.New(engine, js.Conn(), opts), voting.Options{})
	ratchettest.Run(t, engine.Run)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the engine logged:\n%s", p.logs())
		}
	})
	return p
}

func (p *platform) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

func (p *platform) logs() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// logged waits for a line that holds all the parts.
func (p *platform) logged(parts ...string) {
	p.t.Helper()
	ratchettest.Eventually(p.t, func() error {
		for line := range strings.Lines(p.logs()) {
			found := true
			for _, part := range parts {
				found = found && strings.Contains(line, part)
			}
			if found {
				return nil
			}
		}
		return fmt.Errorf("no line has %q in:\n%s", parts, p.logs())
	})
}

// put goes around the client, which would refuse some of the keys that other writers can store.
func (p *platform) put(key, value string) {
	p.t.Helper()
	_, err := p.js.Publish(p.t.Context(), "$KV.v1-objects."+key, []byte(value))
	must(p.t, err)
}

// poll and response write a record with these further fields, each followed by a comma.
func (p *platform) poll(id, fields string) {
	p.t.Helper()
	p.put("itx-poll."+id, fmt.Sprintf(`{"project_id":"P",%s"poll_id":%q}`, fields, id))
}

func (p *platform) response(id, pollID, fields string) {
	p.t.Helper()
	p.put("itx-poll-vote."+id, fmt.Sprintf(`{%s"vote_id":%q,"poll_id":%q}`, fields, id, pollID))
}

func (p *platform) marked(object, want string) {
	p.t.Helper()
	ratchettest.Until(p.t, object+" is marked "+want, func() bool {
		entry, err := p.Mappings.Get(p.t.Context(), strings.Replace(object, ":", ".", 1))
		return err == nil && string(entry.Value()) == want
	})
}

// synced waits for an object's marker, and returns what the two stores hold.
func (p *platform) synced(object string) (lfxtest.Document, lfxtest.Grant) {
	p.t.Helper()
	p.marked(object, "1")
	doc, _ := p.Indexer.Get(object)
	grant, _ := p.Access.Get(object)
	return doc, grant
}

// shows waits until a field of the object's data has this JSON, where "" means left out.
func (p *platform) shows(object, field, want string) {
	p.t.Helper()
	ratchettest.Eventually(p.t, func() error {
		doc, live := p.Indexer.Get(object)
		var data map[string]json.RawMessage
		if !live || json.Unmarshal(doc.Data, &data) != nil || string(data[field]) != want {
			return fmt.Errorf("%s (live: %t) has %s %.200s, want %.200s", object, live, field, data[field], want)
		}
		return nil
	})
}

// sameJSON compares whole values. In want, $P and $C stand for the UIDs.
func sameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	var a, b any
	must(t, json.Unmarshal([]byte(strings.NewReplacer("$P", projectUID, "$C", committeeUID).Replace(want)), &a))
	must(t, json.Unmarshal(got, &b))
	if diff := cmp.Diff(a, b); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
