package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/framework/driver"
)

// Call starts the span of a request, and gives the request its trace context.
func (t *Telemetry) Call(ctx context.Context, procedure string, request *driver.Message) (end func(error)) {
	ctx, end = t.remote(ctx, "call", procedure, trace.SpanKindClient)
	t.Propagator.Inject(ctx, headers{&request.Headers})
	return end
}

// Answer starts the span of a request's handler, in the caller's trace.
func (t *Telemetry) Answer(ctx context.Context, procedure string, request driver.Message) (_ context.Context, end func(error)) {
	return t.remote(t.Propagator.Extract(ctx, propagation.MapCarrier(request.Headers)), "answer", procedure, trace.SpanKindServer)
}

func (t *Telemetry) remote(ctx context.Context, side, procedure string, kind trace.SpanKind) (context.Context, func(error)) {
	ctx, span := t.start(ctx, side, procedure, kind)
	if span.IsRecording() {
		span.SetAttributes(attribute.String("rpc.system.name", "millrace"), attribute.String("rpc.method", procedure))
	}
	return ctx, func(err error) {
		fail(span, err, side)
		span.End()
	}
}
