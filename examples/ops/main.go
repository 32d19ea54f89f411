// Command ops is a small service with Ratchet's commands, probes and console
// mounted in its own binary. It needs a NATS server at NATS_URL.
//
//	go run ./examples/ops           # the service: probes on PORT, and the console
//	go run ./examples/ops status    # or any other command; see --help
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/cli"
	"github.com/ratchet/ratchet/ops/console"
)

func main() {
	if len(os.Args) > 1 {
		os.Exit(cli.Run(os.Args[1:], cli.Env{Open: func(context.Context) (*ops.API, error) {
			engine, err := declare()
			return ops.New(engine), err
		}}))
	}
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	engine, err := declare()
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	ops.Probes(mux, engine.Ready)
	probes := &http.Server{Addr: net.JoinHostPort("127.0.0.1", cmp.Or(os.Getenv("PORT"), "8080")), Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { log.Print(probes.ListenAndServe()) }()

	web, err := console.Listen(ops.New(engine), 0)
	if err != nil {
		return err
	}
	go func() { _ = web.Serve(ctx) }()
	log.Print("the console is at ", web.URL())

	return engine.Run(ctx)
}

type product struct {
	Name  string `json:"name" ratchet:"required"`
	Cents int    `json:"cents"`
}

// declare is shared by the service and the commands. It announces each change
// to a key product.ID in the bucket "shop".
func declare() (*ratchet.Engine, error) {
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	engine, err := ratchet.New(js, ratchet.Config{Name: "shop", Bucket: "shop"})
	if err != nil {
		return nil, err
	}
	catalogue := ratchet.NewPublishSink(engine, "catalogue")
	ratchet.Sync(engine, ratchet.Entity[product]{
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
	return engine, nil
}
