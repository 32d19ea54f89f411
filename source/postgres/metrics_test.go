package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/ratchet/ratchet/internal/pgtest"
	"github.com/ratchet/ratchet/ratchettest"
)

// It runs by itself, since the meter provider is global.
func TestTheMetricsOfTheAlertsRiseWhileTheSourceIsStuck(t *testing.T) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	must(t, err)
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	defer otel.SetMeterProvider(noop.NewMeterProvider())

	w := worldAt(t, pgtest.Database(t), items)
	w.mirror("items", "missing")
	in := w.start()
	w.problem("table missing")
	w.reports(following)
	in.proxy.Hold(rowWrite)
	w.exec(`INSERT INTO items SELECT n, 0, repeat('x', 1000) FROM generate_series(1, 1000) n`)

	least := map[string]float64{"ratchet_postgres_lag_seconds": 2, "ratchet_postgres_wal_held_bytes": 1e6, "ratchet_postgres_stuck": 1}
	rules, err := os.ReadFile("alerts.yaml")
	must(t, err)
	for _, name := range regexp.MustCompile(`ratchet_\w+`).FindAllString(string(rules), -1) {
		ratchettest.Eventually(t, func() error {
			families, err := registry.Gather()
			for _, family := range families {
				if value := family.GetMetric()[0].GetGauge().GetValue(); family.GetName() == name && value >= least[name] && value < 1e11 {
					return err
				}
			}
			return fmt.Errorf("%s is missing or too low", name)
		})
	}
}

func TestAlerts(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs promtool on PATH; or run .ci/run")
	}
	if output, err := exec.Command("promtool", "test", "rules", "testdata/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
