package telemetry

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// Tracer starts spans on the global provider.
type Tracer struct{ tracer trace.Tracer }

// NewTracer returns a tracer for one batch.
func NewTracer() Tracer { return Tracer{otel.Tracer(Scope)} }

// Start begins the span of the work on one key, continuing the trace in the header of its message, if any.
func (t Tracer) Start(ctx context.Context, name, key string, from nats.Header) (context.Context, trace.Span) {
	ctx, span := t.tracer.Start(Continue(ctx, from), name)
	if span.IsRecording() {
		span.SetAttributes(attribute.String("ratchet.key", key))
	}
	return ctx, span //nolint:spancheck // the caller ends it
}

// Continue returns ctx with the trace in a message's header, if there is one.
func Continue(ctx context.Context, from nats.Header) context.Context {
	if len(from) == 0 {
		return ctx
	}
	return otel.GetTextMapPropagator().Extract(ctx, carrier(from))
}

// Header returns the header that continues ctx's trace, or nil when there is none.
func Header(ctx context.Context) nats.Header {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	header := nats.Header{}
	otel.GetTextMapPropagator().Inject(ctx, carrier(header))
	return header
}

// carrier reads names in any case: NATS keeps case, and some producers write them as HTTP does.
type carrier nats.Header

func (c carrier) Get(name string) string {
	for key, values := range c {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

func (c carrier) Set(name, value string) { c[name] = []string{value} }
func (c carrier) Keys() []string         { return slices.Collect(maps.Keys(c)) }
