package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

// Send runs send in a producer span, after giving messages its trace context.
// They all belong to one topic, and their headers are the caller's to change.
func (t *Telemetry) Send(ctx context.Context, messages []driver.Message, send func(context.Context) error) error {
	topic, name, kind := messages[0].Topic, "send", "send"
	if t.logged {
		name, kind = "append", "create"
	}
	ctx, span := t.start(ctx, name, topic, trace.SpanKindProducer)
	defer span.End()
	if span.IsRecording() {
		if attributes := t.operation(name, kind, topic); len(messages) == 1 {
			span.SetAttributes(describe(attributes, messages[0])...)
		} else if key := messages[0].Key; key == messages[len(messages)-1].Key {
			span.SetAttributes(append(attributes, KeyCount.Int(len(messages)), KeyKey.String(key))...)
		} else {
			span.SetAttributes(append(attributes, KeyCount.Int(len(messages)))...)
		}
	}
	for i := range messages {
		t.Propagator.Inject(ctx, headers{&messages[i].Headers})
	}
	err := send(ctx)
	if fail(span, err, "send"); err == nil && t.sent.Enabled(ctx) {
		t.sent.Add(ctx, int64(len(messages)), t.labelsOf(series{name: name, kind: kind, topic: topic}))
	}
	return err
}

// Relay starts a span for each message of a sampled trace, as a child of its append.
func (t *Telemetry) Relay(ctx context.Context, messages []driver.Message) (end func(error)) {
	var spans []trace.Span
	for _, m := range messages {
		if origin := originOf(m); origin.IsSampled() {
			_, span := t.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, origin), "send "+m.Topic, trace.WithSpanKind(trace.SpanKindClient))
			span.SetAttributes(describe(t.operation("send", "send", m.Topic), m)...)
			spans = append(spans, span)
		}
	}
	return func(err error) {
		for _, span := range spans {
			fail(span, err, "send")
			span.End()
		}
	}
}

func fail(span trace.Span, err error, kind string) {
	if err != nil && span.IsRecording() {
		span.SetAttributes(KeyError.String(kind))
		span.SetStatus(codes.Error, failure.Cause(err))
	}
}

// originOf returns the context of the span that sent m. It is invalid if there was none.
func originOf(m driver.Message) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(m.Headers)))
}

// TraceOf returns the id of the trace in which m was sent, or "".
func TraceOf(m driver.Message) string {
	return TraceID(trace.ContextWithSpanContext(context.Background(), originOf(m)))
}

// TraceID returns the id of the trace that ctx belongs to, or "".
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}

// headers is a carrier that makes its map only when there is something to carry.
type headers struct{ of *map[string]string }

func (h headers) Get(name string) string { return (*h.of)[name] }

func (h headers) Keys() []string { return propagation.MapCarrier(*h.of).Keys() }

func (h headers) Set(name, value string) {
	if *h.of == nil {
		*h.of = map[string]string{}
	}
	(*h.of)[name] = value
}
