package service

import (
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/embedded"
)

// StartNATS starts a NATS server on a free loopback port, with its data in dir, and connects to it.
// It is for a demonstration that has a main of its own; a service has the dev command.
func StartNATS(dir string) (js jetstream.JetStream, stop func(), err error) { return startNATS(dir, 0) }

func startNATS(dir string, port uint16) (js jetstream.JetStream, stop func(), err error) {
	server, err := embedded.Start(embedded.Options{Dir: dir, Port: int(port)})
	if err != nil {
		return nil, nil, err
	}
	conn, err := nats.Connect(server.URL())
	if err != nil {
		server.Stop()
		return nil, nil, err
	}
	stop = func() {
		conn.Close()
		server.Stop()
	}
	if js, err = jetstream.New(conn); err != nil {
		stop()
		return nil, nil, err
	}
	return js, stop, nil
}
