// Command users shows a view at work on an embedded NATS server. It publishes one user's events in a bad order,
// and prints what a reader sees after each. The view itself is in users.go.
//
//	go run ./examples/users
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/service"
	"github.com/ratchet/ratchet/view"
)

var story = []struct {
	remark, eventType string
	version           int
	body              string
}{
	{"before its create", "user.status-updated", 3, `{"current":{"name":"active","message":"email confirmed"}}`},
	{"late", "user.created", 1, `{"personalData":{"name":"Sam"},"status":{"name":"pending"}}`},
	{"in order", "user.personal-data-updated", 4, `{"current":{"name":"Sam Example"}}`},
	{"overtaken", "user.personal-data-updated", 2, `{"current":{"name":"Sam E."}}`},
	{"a duplicate", "user.created", 1, `{"personalData":{"name":"Sam"},"status":{"name":"pending"}}`},
	{"in order", "user.deleted", 6, `{}`},
	{"after the delete", "user.status-updated", 5, `{"current":{"name":"suspended"}}`},
	{"a new start", "user.created", 7, `{"personalData":{"name":"Sam"},"status":{"name":"pending"}}`},
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "ratchet-users")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	js, stopNATS, err := service.StartNATS(dir)
	if err != nil {
		return err
	}
	defer stopNATS()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "USERS", Subjects: []string{"users.>"}}); err != nil {
		return err
	}

	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := ratchet.New(js, ratchet.Config{Name: "example", Logger: warnings})
	if err != nil {
		return err
	}
	users := declareUsers(engine)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return engine.Run(ctx) })
	group.Go(func() error {
		defer stop()
		return tell(ctx, js, users)
	})
	return group.Wait()
}

func tell(ctx context.Context, js jetstream.JetStream, users *view.View[User]) error {
	const row = "%-31s %-18s %s\n"
	fmt.Printf(row, "EVENT", "ARRIVES", "A READER SEES")
	for _, step := range story {
		event := fmt.Appendf(nil, `{"eventId":"e%d","type":%q,"modelId":"u1","version":%[1]d,"createdAt":"2025-03-01T12:00:0%[1]dZ","body":%[3]s}`,
			step.version, step.eventType, step.body)
		if err := deliver(ctx, js, event); err != nil {
			return err
		}
		seen := "no user"
		if user, err := users.Get(ctx, "u1"); err == nil {
			name, status := user.Data.PersonalData, user.Data.Status
			seen = fmt.Sprintf("%s (v%d), %s (v%d)", name.Value().Name, name.Version(), status.Value().Name, status.Version())
		} else if !errors.Is(err, ratchet.ErrNotFound) {
			return err
		}
		fmt.Printf(row, fmt.Sprintf("v%d %s", step.version, step.eventType), step.remark, seen)
	}
	return nil
}

// deliver publishes an event and waits until the view has acknowledged it.
func deliver(ctx context.Context, js jetstream.JetStream, event []byte) error {
	stored, err := js.Publish(ctx, "users.u1", event)
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		consumer, err := js.Consumer(ctx, "USERS", "view_example_users")
		if err == nil && consumer.CachedInfo().AckFloor.Stream >= stored.Sequence {
			break
		}
	}
	return ctx.Err()
}
