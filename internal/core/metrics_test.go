package core_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratchet/ratchet/internal/component"
	"github.com/ratchet/ratchet/internal/core"
	"github.com/ratchet/ratchet/internal/intake"
	"github.com/ratchet/ratchet/internal/queue"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestEachProgramInAProcessHasItsOwnSeries(t *testing.T) {
	reader := sdk.NewManualReader()
	otel.SetMeterProvider(sdk.NewMeterProvider(sdk.WithReader(reader)))
	shows := func(name string, want map[string]float64) {
		t.Helper()
		ratchettest.Eventually(t, func() error {
			var scrape metricdata.ResourceMetrics
			must(t, reader.Collect(t.Context(), &scrape))
			got := map[string]float64{}
			for _, scope := range scrape.ScopeMetrics {
				for _, m := range scope.Metrics {
					if gauge, ok := m.Data.(metricdata.Gauge[float64]); ok && m.Name == name {
						for _, point := range gauge.DataPoints {
							program, _ := point.Attributes.Value("program")
							got[program.AsString()] = point.Value
						}
					}
				}
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("%s is %v, want %v", name, got, want)
			}
			return nil
		})
	}
	server := ratchettest.NewServer(t, ratchettest.ServerConfig(`authorization {users: [{user: app}]}, no_auth_user: app`))
	run := func(js jetstream.JetStream, name string) {
		e, err := core.New(js, core.Config{Name: name, Lease: time.Second, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		q := e.NewQueue(queue.Config{Name: "sync", Handle: func(context.Context, *queue.Batch) { t.Error("a message was delivered") }})
		q.Consume(component.Consumer{Engine: e, Stream: name, Name: name, MaxAckPending: 3, AckWait: time.Hour}.Source(func(*intake.Message) (string, any) { return "key", nil }))
		ratchettest.Run(t, e.Run)
	}

	// Another instance holds three messages of each, and so these get none.
	js := server.Connect()
	for name, count := range map[string]int{"shop": 3, "bank": 10} {
		stream := server.Stream(name, name)
		for range count {
			_, err := js.Publish(t.Context(), name, nil)
			must(t, err)
		}
		consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: name, AckWait: time.Hour})
		must(t, err)
		for range 3 {
			_, err := consumer.Next()
			must(t, err)
		}
		run(js, name)
	}
	run(server.Connect(nats.UserInfo("app", "wrong"), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort()), "refused")
	shows("ratchet.ready", map[string]float64{"shop": 1, "bank": 1, "refused": 0})
	shows("ratchet.backlog", map[string]float64{"shop": 3, "bank": 10})

	stream, err := js.Stream(t.Context(), "bank")
	must(t, err)
	must(t, stream.Purge(t.Context()))
	shows("ratchet.dropped", map[string]float64{"shop": 0, "bank": 7})
}
