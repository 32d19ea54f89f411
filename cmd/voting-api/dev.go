package main

import (
	"cmp"
	"context"
	"os"

	"github.com/ratchet/ratchet/lfx"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/service"
)

// sandbox is dev's stand-ins for the platform.
type sandbox struct {
	*service.Sandbox
	platform *lfxtest.Platform
	itx      lfx.ITXConfig
	screen   *screen
}

// start takes no address from the environment, so dev cannot touch a real platform.
func (box *sandbox) start(ctx context.Context, empty *service.Sandbox) (err error) {
	box.Sandbox, box.screen = empty, &screen{out: os.Stdout}
	box.Environ = []string{"LOG_LEVEL=" + cmp.Or(os.Getenv("LOG_LEVEL"), "warn"), "INVITES_ENABLED=true", "LFX_ENVIRONMENT=dev"}
	if box.platform, err = lfxtest.Start(ctx, box.JetStream); err != nil {
		return err
	}
	box.Buttons, box.Quiet = box.buttons(), true
	box.Go(box.demonstrate)
	return box.startInvites()
}

// demonstrate syncs the sample election, and then shows what the user's own writes do until ctx ends.
func (box *sandbox) demonstrate(ctx context.Context) error {
	box.screen.printf(devIntroduction, box.URL)
	box.platform.Indexer.Watch(box.screen.document)
	box.platform.Access.Watch(box.screen.grant)
	markers, err := box.platform.Mappings.WatchFiltered(ctx, []string{"vote.>", "vote_response.>", "vote_result.>"})
	if err != nil {
		return err
	}
	unmarked, err := loadElection(ctx, box.platform)
	if err != nil {
		return err
	}
	for marker := range markers.Updates() {
		if marker == nil {
			continue
		}
		box.screen.row("marker", marker.Key(), printable(string(marker.Value())))
		if unmarked--; unmarked == 0 {
			box.screen.printf(devNextSteps, box.URL, box.ConsoleURL)
		}
	}
	return nil
}

const devIntroduction = `voting-api dev: the real sync, on a real NATS server at %s
The indexer, fga-sync, the ID mapper, the invite service and ITX are in-memory STAND-INS.
Nothing is mailed, and nothing is kept when you stop.

Syncing a made-up election. This is what reaches the stand-ins:

`

const devNextSteps = `
The election is in sync. Cast a vote from another terminal, and watch it arrive here:

  nats -s %[1]s kv put v1-objects itx-poll-vote.my-vote '{"vote_id":"my-vote","poll_id":"board-election","username":"me","vote_status":"responded"}'

Then delete the poll, and see its responses and result follow it:

  nats -s %[1]s kv del -f v1-objects itx-poll.board-election

A poll waits until its project is mapped. To map one: kv put v1-mappings project.sfid.ID UUID

The console is at %[2]s. Its buttons break things, so that you can watch nothing get lost.
Ctrl-C stops.

`
