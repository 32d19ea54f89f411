// Package payments is the inbox that the bench times. It uses only what the first release had,
// so that it can be built against that too.
package payments

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/inbox"
)

// Payment is the event.
type Payment struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Cents   int    `json:"cents"`
	// Ordered has it wait for its account's payments of fewer cents.
	Ordered bool `json:"ordered,omitempty"`
	// Pauses has the handler pause after its first step, and Reply names where it says that it is done.
	Pauses bool   `json:"pauses,omitempty"`
	Reply  string `json:"reply,omitempty"`
}

// Steps names the handler's steps.
var Steps = []string{"score", "hold", "settle"}

// Work is a step. It costs nothing, so that what is timed is the durability.
func (p Payment) Work(previous int) int { return previous + p.Cents }

// Sleep is a pause.
func Sleep(run *inbox.Run) error { return run.Sleep("wait", time.Hour) }

// Run works on the stream PAYMENTS until ctx ends. It calls handled at the end of each event.
func Run(ctx context.Context, js jetstream.JetStream, pause func(*inbox.Run) error, handled func()) error {
	errors := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	engine, err := ratchet.New(js, ratchet.Config{Name: "bench", Logger: errors})
	if err != nil {
		return err
	}
	inbox.New(engine, inbox.Config[Payment]{
		Name: "payments",
		ID:   func(p Payment) string { return p.ID },
		Order: func(p Payment) (string, int64) {
			if !p.Ordered {
				return "", 0
			}
			return p.Account, int64(p.Cents)
		},
		Handle: func(_ context.Context, run *inbox.Run, p Payment) (err error) {
			result := 0
			for _, step := range Steps {
				result, err = inbox.Step(run, step, func() (int, error) { return p.Work(result), nil })
				if err == nil && p.Pauses {
					err = pause(run)
				}
				if err != nil {
					return err
				}
			}
			if handled(); p.Reply != "" {
				return js.Conn().Publish(p.Reply, nil)
			}
			return nil
		},
	}).Consume("PAYMENTS")
	return engine.Run(ctx)
}
