// Package telemetry owns the spans and metrics of the engine, and the W3C trace
// context that travels in a message's headers. Payloads stay out of all of them.
package telemetry

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/framework/driver"
)

const scope = "github.com/millrace/millrace"

// The attributes of spans and metrics. The dashboard reads them too.
const (
	KeySystem       = attribute.Key("messaging.system")
	KeyOperation    = attribute.Key("messaging.operation.name")
	KeyKind         = attribute.Key("messaging.operation.type")
	KeyTopic        = attribute.Key("messaging.destination.name")
	KeySubscription = attribute.Key("messaging.destination.subscription.name")
	KeyID           = attribute.Key("messaging.message.id")
	KeyCount        = attribute.Key("messaging.batch.message_count")
	KeyError        = attribute.Key("error.type")
	KeyType         = attribute.Key("cloudevents.event_type")
	KeyKey          = attribute.Key("millrace.key")
	KeyAttempt      = attribute.Key("millrace.attempt")
	KeyOutcome      = attribute.Key("millrace.outcome")
	// KeyQueue is a subscription's queue, if that is not named topic.subscription.
	KeyQueue = attribute.Key("millrace.queue")
	// KeyWait is the seconds from the event, or its last failure, to the attempt.
	KeyWait = attribute.Key("millrace.wait")
	// KeyAge is the seconds from the event to the attempt, where KeyWait is not. A replay has none.
	KeyAge = attribute.Key("millrace.age")
	// KeyLink says why a span links to the sender's and is not its child.
	KeyLink = attribute.Key("millrace.link")
)

// Telemetry is the engine's view of a tracer and a meter.
type Telemetry struct {
	// Propagator reads and writes traceparent, tracestate and baggage.
	Propagator propagation.TextMapPropagator

	system string
	logged bool
	tracer trace.Tracer
	meter  metric.Meter
	instruments
	// untraced is the global provider as it was when the tracer was found to make no ids. A
	// tracer that stands in for the global one starts to trace only when that changes.
	untraced atomic.Pointer[trace.TracerProvider]
}

// New makes the engine's instruments. logged says that events go through a store.
func New(traces trace.TracerProvider, metrics metric.MeterProvider, system string, logged bool) (*Telemetry, error) {
	t := &Telemetry{
		Propagator: propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}),
		system:     system, logged: logged, tracer: traces.Tracer(scope), meter: metrics.Meter(scope),
	}
	return t, t.create(t.meter)
}

// operation returns the attributes of an operation, with room for more.
func (t *Telemetry) operation(name, kind, topic string) []attribute.KeyValue {
	return append(make([]attribute.KeyValue, 0, 12),
		KeySystem.String(t.system), KeyOperation.String(name), KeyKind.String(kind), KeyTopic.String(topic))
}

func describe(attributes []attribute.KeyValue, m driver.Message) []attribute.KeyValue {
	return append(attributes, KeyID.String(m.ID), KeyType.String(m.Type), KeyKey.String(m.Key))
}

// start starts a span, at next to no cost in an app that does not trace.
func (t *Telemetry) start(ctx context.Context, operation, object string, kind trace.SpanKind, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	global := otel.GetTracerProvider()
	if untraced := t.untraced.Load(); untraced != nil && *untraced == global {
		return ctx, trace.SpanFromContext(context.Background())
	}
	ctx, span := t.tracer.Start(ctx, operation+" "+object, append(options, trace.WithSpanKind(kind))...)
	if !span.SpanContext().IsValid() && reflect.ValueOf(global).Comparable() {
		t.untraced.Store(new(global))
	}
	return ctx, span
}
