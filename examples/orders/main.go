// Command orders is a shop's order service: a workflow that charges, reserves, waits for the payment and ships or
// refunds (workflow.go), and a view of each order with its items (order.go). This plays a few orders through it,
// on an embedded NATS server:
//
//	go run ./examples/orders dev
package main

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
	"github.com/ratchet/ratchet/service"
)

func main() { service.Main(program()) }

func program() service.Program {
	return service.Program{
		Config:   ratchet.Config{Name: "orders"},
		Defaults: map[string]string{"HOST": "127.0.0.1", "LOG_LEVEL": "warn"},
		Declare: func(_ context.Context, app *service.App) error {
			shop := &shop{soldOut: "o2"}
			workflow, orders := inbox.New(app.Engine, fulfilment(shop)), declareOrders(app.Engine)
			if app.Mode == service.Dev {
				app.Go(story{app.JetStream, workflow, orders}.play)
			}
			return nil
		},
		Dev: func(ctx context.Context, box *service.Sandbox) error {
			_, err := box.JetStream.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
			return err
		},
	}
}
