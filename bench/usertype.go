package main

import (
	"context"
	"log/slog"
	"os"

	json "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
)

func init() { children["user type"] = runUserType }

type ballotBox struct {
	Name   string `json:"name"`
	Secret bool   `json:"pseudo_anonymity"`
}

type ballot struct {
	Box      string `json:"poll_id" ratchet:"required"`
	Voter    string `json:"username"`
	Name     string `json:"user_name"`
	Email    string `json:"user_email"`
	Employer string `json:"user_org_name"`
	Cast     string `json:"vote_creation_time"`
	Changed  string `json:"last_modified_time"`
	Mail     string `json:"ses_message_id"`
	Answers  []struct {
		Prompt string `json:"prompt"`
		Ranks  []struct {
			Text string `json:"choice_text"`
			Rank int    `json:"choice_rank"`
		} `json:"ranked_user_choice"`
	} `json:"poll_answers"`
}

// runUserType syncs the same records as a user of the library would: through the public API alone,
// with Go's default garbage collector settings and an unbuffered log.
func runUserType(ctx context.Context, args []string) {
	conn := must(nats.Connect(args[0]))
	defer conn.Close()
	engine := must(ratchet.New(must(jetstream.New(conn)), ratchet.Config{
		Name: "ballots", Bucket: sourceBucket, Consumer: consumerName, Markers: markersBucket,
		Logger: slog.New(slog.NewJSONHandler(os.Stdout, nil)),
	}))
	confirmed := func([]byte) error { return nil }
	index, access := ratchet.NewRequestSink(engine, "index", confirmed), ratchet.NewRequestSink(engine, "access", confirmed)
	send := func(b *ratchet.Builder, document []byte) error {
		b.Send(index, ratchet.Message{Subject: "lfx.index.ballot", Data: document})
		b.Send(access, ratchet.Message{Subject: "lfx.fga-sync.ballot", Data: []byte(b.ID())})
		return nil
	}
	remove := func(b *ratchet.Builder) error { return send(b, nil) }
	boxes := ratchet.SyncParent(engine, ratchet.Entity[ballotBox]{
		Name: "box", Prefix: "itx-poll.", Remove: remove,
		Build: func(_ context.Context, b *ratchet.Builder, box ballotBox) error {
			return send(b, must(json.Marshal(box)))
		},
	}, ratchet.Share[ballotBox, bool]{From: func(box ballotBox) bool { return box.Secret }})
	ratchet.Sync(engine, ratchet.Entity[ballot]{
		Name: "ballot", Prefix: "itx-poll-vote.", Remove: remove,
		Build: func(_ context.Context, b *ratchet.Builder, cast ballot) error {
			secret, err := boxes.Get(b, cast.Box)
			if err != nil {
				return err
			}
			if secret {
				cast.Answers = nil
			}
			return send(b, must(json.Marshal(cast)))
		},
	})
	check(engine.Run(ctx))
}
