// Command notes has one entity and its own sink.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
)

func main() {
	service.Main(service.Program{Config: ratchet.Config{Name: "notes", Bucket: "notes"}, Declare: declare, Settings: &settings})
}

var settings struct {
	Notes struct {
		Greeting  string        `env:"GREETING" envDefault:"welcome" help:"what /greeting says"`
		FailAfter time.Duration `env:"FAIL_AFTER" envDefault:"1h"`
	} `envPrefix:"NOTES_"`
}

type note struct {
	Text string `json:"text" ratchet:"required"`
}

func declare(_ context.Context, app *service.App) error {
	printer := ratchet.NewSink(app.Engine, "printer", func(_ context.Context, m ratchet.Message) error {
		app.Log.Info("printed", "id", m.Subject)
		return nil
	})
	send := func(b *ratchet.Builder, text string) error {
		b.Send(printer, ratchet.Message{Subject: b.ID(), Data: []byte(text)})
		return nil
	}
	ratchet.Sync(app.Engine, ratchet.Entity[note]{
		Name: "note", Prefix: "note.",
		Build:  func(_ context.Context, b *ratchet.Builder, n note) error { return send(b, n.Text) },
		Remove: func(b *ratchet.Builder) error { return send(b, "") },
	})

	app.Mux.HandleFunc("GET /greeting", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, settings.Notes.Greeting) })
	app.Go(func(ctx context.Context) error {
		defer app.Log.Info("task ended")
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(settings.Notes.FailAfter):
			return errors.New("the task failed")
		}
	})
	app.Defer(func() { app.Log.Info("cleaned up") })
	return nil
}
