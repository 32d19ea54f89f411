package main

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestDevShowsWhatANewcomerWrites(t *testing.T) {
	t.Parallel()
	port := fmt.Sprint(freePort(t))
	p := launch(t, nil, "dev", "--nats-port", port)
	p.prints("STAND-INS", `name="Governing Board Election"`, `chose="1. Chen, 2. Amara"`, "owner=dana", "Ctrl-C stops")

	conn, err := nats.Connect("nats://127.0.0.1:" + port)
	must(t, err)
	defer conn.Close()
	suggested := regexp.MustCompile(`kv put v1-objects (\S+) '(.*)'`).FindStringSubmatch(p.output())
	must(t, conn.Publish("$KV.v1-objects."+suggested[1], []byte(suggested[2])))
	p.prints("owner=me", "vote_response.my-vote")

	must(t, conn.Publish("$KV.v1-objects.itx-poll.test-123", []byte(`{"poll_id":"test-123","project_id":"a094V00000TestSFID","name":"\u001b[2J\u202e"}`)))
	must(t, conn.Publish("$KV.v1-objects.itx-poll.bad", []byte(`{"poll_id":"bad"}`)))
	p.prints(`name="\x1b[2J\u202e"`, "vote.test-123", "field project_id is required")
	must(t, conn.Publish("$KV.v1-objects.itx-poll.new", []byte(`{"poll_id":"new","project_id":"unmapped"}`)))
	p.prints("needs project:unmapped")
	must(t, conn.Publish("$KV.v1-mappings.project.sfid.unmapped", []byte("00000000-0000-4000-8000-000000000000")))
	p.prints("vote.new")
	p.neverPrinted("\x1b", "\u202e")

	launch(t, nil, "dev", "--nats-port", port).prints("--nats-port")
	p.stop()
	if left, err := os.ReadDir(p.temp); err != nil || len(left) > 0 {
		t.Errorf("left %v behind: %v", left, err)
	}
}
