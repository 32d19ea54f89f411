package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/internal/embedded"
	"github.com/ratchet/ratchet/lfx/lfxtest"
	"github.com/ratchet/ratchet/ops/console"
)

type devCommand struct {
	NATSPort    uint16  `name:"nats-port" default:"4222" help:"Port of the embedded NATS server, on loopback; 0 picks a free one."`
	ConsolePort *uint16 `help:"Port of the web console, on loopback. The default is 8099, or a free one if that is taken."`
}

// sandbox is all that dev runs. It takes no address from the environment, so it cannot touch a real platform.
type sandbox struct {
	url       string
	settings  *settings
	neighbour *nats.Conn // the stand-ins' connection
	platform  *lfxtest.Platform
	engine    *ratchet.Engine
	screen    *screen
	console   *console.Console
}

func (c *devCommand) Run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "voting-api-dev-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := embedded.Start(embedded.Options{Dir: dir, Port: int(c.NATSPort)})
	if err != nil {
		return fmt.Errorf("%w; choose another port with --nats-port", err)
	}
	defer server.Stop()

	box := &sandbox{url: server.URL(), screen: &screen{out: os.Stdout}}
	if box.settings, err = readSettings([]string{"NATS_URL=" + box.url, "LOG_LEVEL=" + cmp.Or(os.Getenv("LOG_LEVEL"), "warn")}); err != nil {
		return err
	}
	if err := box.startStandIns(ctx); err != nil {
		return ignoreInterrupt(err)
	}
	defer box.neighbour.Close()
	stopInvites, err := box.startInvites()
	if err != nil {
		return err
	}
	defer stopInvites()

	log := box.screen.logger(box.settings.LogLevel.Level)
	conn, err := box.settings.connect(box.settings.keepTrying(log)...)
	if err != nil {
		return err
	}
	defer conn.Close()
	if box.engine, err = box.settings.newEngine(conn, log); err != nil {
		return err
	}

	if box.console, err = box.listen(c.ConsolePort); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return box.console.Serve(ctx) })
	group.Go(func() error { return box.engine.Run(ctx) })
	group.Go(func() error { return box.demonstrate(ctx) })
	return ignoreInterrupt(group.Wait())
}

func (box *sandbox) startStandIns(ctx context.Context) (err error) {
	if box.neighbour, err = nats.Connect(box.url, nats.Name("stand-ins")); err != nil {
		return err
	}
	js, err := jetstream.New(box.neighbour)
	if err != nil {
		return err
	}
	box.platform, err = lfxtest.Start(ctx, js)
	return err
}

// demonstrate syncs the sample election, and then shows what the user's own writes do until ctx ends.
func (box *sandbox) demonstrate(ctx context.Context) error {
	box.screen.printf(devIntroduction, box.url)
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
			box.screen.printf(devNextSteps, box.url, box.console.URL())
		}
	}
	return nil
}

func ignoreInterrupt(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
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
