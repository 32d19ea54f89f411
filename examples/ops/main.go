// Command ops is a whole service: probes, metrics, the operator's commands and the console.
//
//	go run ./examples/ops dev       # on an embedded NATS server
//	go run ./examples/ops           # on the one at NATS_URL: probes and metrics on PORT, and the console
//	go run ./examples/ops status    # or any other command; see --help
package main

import (
	"context"
	"encoding/json"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
)

func main() {
	service.Main(service.Program{
		Config:   ratchet.Config{Name: "shop", Bucket: "shop"},
		Declare:  declare,
		Defaults: map[string]string{"HOST": "127.0.0.1", "CONSOLE_PORT": "0"},
	})
}

type product struct {
	Name  string `json:"name" ratchet:"required"`
	Cents int    `json:"cents"`
}

// declare announces each change to a key product.ID in the bucket "shop".
func declare(_ context.Context, app *service.App) error {
	catalogue := ratchet.NewPublishSink(app.Engine, "catalogue")
	ratchet.Sync(app.Engine, ratchet.Entity[product]{
		Name: "product", Prefix: "product.",
		Build: func(_ context.Context, b *ratchet.Builder, p product) error {
			data, err := json.Marshal(p)
			b.Send(catalogue, ratchet.Message{Subject: "catalogue.put." + b.ID(), Data: data})
			return err
		},
		Remove: func(b *ratchet.Builder) error {
			b.Send(catalogue, ratchet.Message{Subject: "catalogue.delete." + b.ID()})
			return nil
		},
	})
	return nil
}
