package service_test

import (
	"context"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
)

func ExampleMain() {
	type note struct {
		Text string `json:"text"`
	}
	service.Main(service.Program{
		Config: ratchet.Config{Name: "notes", Bucket: "notes"},
		Declare: func(_ context.Context, app *service.App) error {
			feed := ratchet.NewPublishSink(app.Engine, "feed")
			ratchet.Sync(app.Engine, ratchet.Entity[note]{
				Name: "note", Prefix: "note.",
				Build: func(_ context.Context, b *ratchet.Builder, n note) error {
					b.Send(feed, ratchet.Message{Subject: "feed.put." + b.ID(), Data: []byte(n.Text)})
					return nil
				},
				Remove: func(b *ratchet.Builder) error {
					b.Send(feed, ratchet.Message{Subject: "feed.delete." + b.ID()})
					return nil
				},
			})
			return nil
		},
	})
}
