// Command worker runs the bench's inbox on the server at a URL, and publishes on "handled" after a number of events.
package main

import (
	"context"
	"flag"
	"log"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/bench/payments"
)

func main() {
	url, events := flag.String("url", "", "the server"), flag.Int64("events", 0, "how many to expect")
	flag.Parse()
	conn, err := nats.Connect(*url)
	if err != nil {
		log.Fatal(err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		log.Fatal(err)
	}
	var handled atomic.Int64
	log.Fatal(payments.Run(context.Background(), js, payments.Sleep, func() {
		if handled.Add(1) == *events {
			_ = conn.Publish("handled", nil) // without it the bench gives up
		}
	}))
}
