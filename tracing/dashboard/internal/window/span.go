// Package window owns the dashboard's memory of recent spans, and the rates that
// follow from them. Both are bounded.
package window

import (
	"cmp"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/telemetry"
)

// Span is a finished span. It never changes once it is in a window.
type Span struct {
	Trace      trace.TraceID
	ID, Parent trace.SpanID
	Service    string
	Name       string
	Kind       trace.SpanKind
	Start, End time.Time
	Failed     bool
	Error      string
	Attributes []attribute.KeyValue
	Links      []trace.TraceID
}

// Duration is never negative.
func (s *Span) Duration() time.Duration { return max(s.End.Sub(s.Start), 0) }

func (s *Span) value(key attribute.Key) attribute.Value {
	for _, a := range s.Attributes {
		if a.Key == key {
			return a.Value
		}
	}
	return attribute.Value{}
}

// Text returns a string attribute, or "".
func (s *Span) Text(key attribute.Key) string { return s.value(key).AsString() }

// Number returns a numeric attribute, or 0.
func (s *Span) Number(key attribute.Key) float64 {
	switch value := s.value(key); value.Type() {
	case attribute.INT64:
		return float64(value.AsInt64())
	case attribute.FLOAT64:
		return value.AsFloat64()
	default:
		return 0
	}
}

// Queue names the subscription that the span is an attempt of, or is empty.
func (s *Span) Queue() string { return cmp.Or(s.Text(telemetry.KeyQueue), s.usualQueue()) }

func (s *Span) usualQueue() string {
	if name := s.Text(telemetry.KeySubscription); name != "" {
		return s.Text(telemetry.KeyTopic) + "." + name
	}
	return ""
}

// Wait is how long the span's message waited for it.
func (s *Span) Wait() time.Duration { return s.seconds(telemetry.KeyWait) }

// Age is how old the span's event was when it began, or 0 if that is not known.
func (s *Span) Age() time.Duration { return max(s.seconds(telemetry.KeyAge), s.Wait()) }

func (s *Span) seconds(key attribute.Key) time.Duration {
	if seconds := s.Number(key); seconds > 0 && seconds < 1e9 {
		return time.Duration(seconds * float64(time.Second))
	}
	return 0
}

// What is kept of one span.
const (
	maxText       = 2048
	maxAttributes = 64
	maxLinks      = 16
)

// trim cuts the span down to the limits, and returns about how many bytes it takes.
func (s *Span) trim() (size int) {
	cut := func(text string) string {
		if len(text) > maxText {
			text = strings.ToValidUTF8(text[:maxText], "") + "…"
		}
		size += len(text)
		return text
	}
	s.Service, s.Name, s.Error = cut(s.Service), cut(s.Name), cut(s.Error)
	s.Links = append([]trace.TraceID(nil), s.Links[:min(len(s.Links), maxLinks)]...)
	attributes := make([]attribute.KeyValue, min(len(s.Attributes), maxAttributes))
	for i := range attributes {
		a := s.Attributes[i]
		if kind := a.Value.Type(); kind != attribute.INT64 && kind != attribute.FLOAT64 && kind != attribute.BOOL {
			a.Value = attribute.StringValue(cut(a.Value.String()))
		}
		attributes[i] = attribute.KeyValue{Key: attribute.Key(cut(string(a.Key))), Value: a.Value}
	}
	s.Attributes = attributes
	return size + 240 + 64*len(attributes) + 16*len(s.Links)
}
