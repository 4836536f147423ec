package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"go.opentelemetry.io/otel/baggage"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/failure"
)

// lateAfter is the age at which a message starts a trace of its own. By then a
// collector has closed the sender's, and a waterfall of both would show nothing.
const lateAfter = 10 * time.Minute

// Processing is the span of one attempt at a message, or at a page of history.
type Processing struct {
	telemetry *Telemetry
	sub       driver.Subscription
	span      trace.Span
	began     time.Time
	// sent is the event's time, or zero if its delay says nothing about the system.
	sent time.Time
}

// Process starts a consumer span. For a live message it is a child of the sender's. For
// a replayed, redriven or late one it starts a trace, and links to the sender's.
func (t *Telemetry) Process(ctx context.Context, sub driver.Subscription, m driver.Message, attempt int) (context.Context, Processing) {
	p := Processing{telemetry: t, sub: sub, began: time.Now(), sent: m.Time}
	var options []trace.SpanStartOption
	var why string
	var last failure.Record
	if len(m.Headers) > 0 {
		ctx, last = t.Propagator.Extract(ctx, propagation.MapCarrier(m.Headers)), failure.RecordOf(m)
	}
	switch {
	case m.Headers[envelope.ReplayOf] != "":
		why, p.sent = "replay", time.Time{}
	case last.Redriven:
		why = "redrive"
	case p.began.Sub(m.Time) > lateAfter:
		why = "late"
	}
	if origin := trace.SpanContextFromContext(ctx); why != "" && origin.IsValid() {
		options = append(options, trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: origin}))
	}
	ctx, p.span = t.start(ctx, "process", sub.Topic, trace.SpanKindConsumer, options...)
	if p.span.IsRecording() {
		attributes := append(describe(p.labels(), m), KeyAttempt.Int(attempt))
		if !p.sent.IsZero() && (why != "" || !last.At.IsZero()) { // otherwise it is the wait
			attributes = append(attributes, KeyAge.Float64(max(p.began.Sub(p.sent), 0).Seconds()))
		}
		switch {
		case why != "":
			attributes = append(attributes, KeyLink.String(why))
		case last.At.IsZero():
			attributes = append(attributes, KeyWait.Float64(max(p.began.Sub(m.Time), 0).Seconds()))
		default:
			attributes = append(attributes, KeyWait.Float64(max(p.began.Sub(last.At), 0).Seconds()))
		}
		p.span.SetAttributes(attributes...)
	}
	return ctx, p
}

func (p Processing) labels() []attribute.KeyValue {
	labels := append(p.telemetry.operation("process", "process", p.sub.Topic), KeySubscription.String(p.sub.Name))
	if l := p.sub.Layout; l != nil && l.Queue.Name != "" {
		labels = append(labels, KeyQueue.String(l.Queue.Name))
	}
	return labels
}

func (p Processing) labelsFor(outcome string) metric.MeasurementOption {
	return p.telemetry.labelsOf(series{"process", "process", p.sub.Topic, p.sub.Name, outcome})
}

// End records what became of the attempt, and its error if it had one.
func (p Processing) End(ctx context.Context, outcome string, err error) {
	p.end(outcome, err)
	t := p.telemetry
	if !t.duration.Enabled(ctx) {
		return
	}
	labels := p.labelsFor(outcome)
	t.consumed.Add(ctx, 1, labels)
	t.duration.Record(ctx, time.Since(p.began).Seconds(), labels)
	if outcome == Handled && !p.sent.IsZero() {
		t.delay.Record(ctx, max(time.Since(p.sent), 0).Seconds(), labels)
	}
}

// Handled is the outcome of an attempt that succeeded.
const Handled = "handled"

// Poisoned is the outcome of a message's last attempt, if that fails.
const Poisoned = "poisoned"

func (p Processing) end(outcome string, err error) {
	if p.span.IsRecording() {
		p.span.SetAttributes(KeyOutcome.String(outcome))
	}
	fail(p.span, err, "handler")
	p.span.End()
}

// ProcessMany starts the span of a transaction that handles history in bulk.
func (t *Telemetry) ProcessMany(ctx context.Context, sub driver.Subscription) (context.Context, Processing) {
	p := Processing{telemetry: t, sub: sub}
	ctx, p.span = t.tracer.Start(ctx, "process "+sub.Topic, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(p.labels()...))
	return ctx, p
}

// EndMany records how many events the transaction has dealt with, unless it failed.
func (p Processing) EndMany(ctx context.Context, events int, err error) {
	if err != nil {
		p.end("undone", err)
		return
	}
	p.span.SetAttributes(KeyCount.Int(events))
	p.end(Handled, nil)
	p.telemetry.consumed.Add(ctx, int64(events), p.labelsFor(Handled))
}

// Undo ends the span of an attempt that was rolled back, and is made again uncounted.
func (p Processing) Undo() { p.end("undone", nil) }

// Detach returns ctx without its span and its baggage, for work on another message.
func Detach(ctx context.Context) context.Context {
	return baggage.ContextWithoutBaggage(trace.ContextWithSpanContext(ctx, trace.SpanContext{}))
}
