package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

// startTelemetry sets OpenTelemetry's global providers: metrics always, for the
// handler that it returns, and traces only when OTEL_* asks for them.
func (p *Program) startTelemetry(ctx context.Context, log *slog.Logger) (metrics http.Handler, stop func(), err error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "error", err) }))
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", p.Name), attribute.String("service.version", p.Version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, errors.New("OTEL_RESOURCE_ATTRIBUTES is unreadable: it needs key=value pairs, separated by commas")
	}
	reader, err := prometheus.New(prometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader), metric.WithResource(service)))
	stop, err = startTraces(ctx, service)
	return promhttp.Handler(), stop, err
}

func startTraces(ctx context.Context, service *resource.Resource) (stop func(), err error) {
	exporter, err := traceExporter(ctx)
	if err != nil || exporter == nil {
		return func() {}, err
	}
	names := strings.ReplaceAll(cmp.Or(otelSetting("PROPAGATORS"), "tracecontext,baggage"), " ", "")
	propagator, err := autoprop.TextMapPropagator(strings.Split(names, ",")...)
	if err != nil {
		return nil, fmt.Errorf("OTEL_PROPAGATORS is unreadable: %w", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(service))
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagator)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// traceExporter returns nil when traces are off.
func traceExporter(ctx context.Context) (trace.SpanExporter, error) {
	kind := otelSetting("TRACES_EXPORTER")
	endpoint := cmp.Or(otelSetting("EXPORTER_OTLP_TRACES_ENDPOINT"), otelSetting("EXPORTER_OTLP_ENDPOINT"))
	switch {
	case otelSetting("SDK_DISABLED") == "true", kind == "none", kind == "" && endpoint == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, errors.New("OTEL_TRACES_EXPORTER is unreadable: it needs otlp or none")
	}
	switch cmp.Or(otelSetting("EXPORTER_OTLP_TRACES_PROTOCOL"), otelSetting("EXPORTER_OTLP_PROTOCOL")) {
	case "", "http", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, errors.New("OTEL_EXPORTER_OTLP_PROTOCOL is unreadable: it needs http/protobuf or grpc")
	}
}

func otelSetting(name string) string {
	return strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + name)))
}
