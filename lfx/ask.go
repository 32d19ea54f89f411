package lfx

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
)

// lookupPatience is how long a service may take over a request that changes nothing.
const lookupPatience = 5 * time.Second

// serviceError is how the auth and invite services report a failure.
type serviceError struct {
	Error string `json:"error"`
}

// errNotConnected says that a request was never sent.
var errNotConnected = fmt.Errorf("not sent: %w", nats.ErrDisconnected)

// lookUp is ask for a request that changes nothing.
func lookUp(ctx context.Context, conn *nats.Conn, subject string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	return ask(ctx, conn, subject, data)
}

// ask sends one request, with the trace of ctx, and returns the first reply.
func ask(ctx context.Context, conn *nats.Conn, subject string, data []byte) ([]byte, error) {
	// The client would buffer the request and send it on reconnecting, long after we gave up on it.
	if !conn.IsConnected() {
		return nil, fmt.Errorf("%s: %w", subject, errNotConnected)
	}
	trace := propagation.MapCarrier{}
	otel.GetTextMapPropagator().Inject(ctx, trace)
	request := nats.NewMsg(subject)
	request.Data = data
	for name, value := range trace {
		request.Header.Set(name, value)
	}
	reply, err := conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", subject, err)
	}
	return reply.Data, nil
}
