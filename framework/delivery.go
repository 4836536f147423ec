package framework

import (
	"context"
	"maps"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/handling"
)

// Delivery describes the message that a handler is running for.
type Delivery struct {
	// ID is the same on every attempt, so it suits an idempotency key.
	ID           string
	Topic        string
	Subscription string
	Type         string
	Key          string
	// RoutingKey is set on a [Direct] or [Wildcard] topic.
	RoutingKey string
	// ContentType is as the sender gave it, and may be empty.
	ContentType string
	// Version is the event's place in its aggregate's stream, or 0.
	Version int64
	// Time is when the event was published.
	Time    time.Time
	Headers map[string]string
	// CorrelationID is shared by all events that go back to one request or event. It
	// is the event's own ID if nothing came before and no [WithCorrelationID] was set.
	CorrelationID string
	// CausationID is the ID of the event whose handler emitted this one, or what
	// [WithCausationID] set, or empty.
	CausationID string
	// Attempt counts from 1, and from 1 again after a redrive.
	Attempt int
}

// DeliveryFrom returns the delivery that a handler's context belongs to, and
// false for any other context.
func DeliveryFrom(ctx context.Context) (Delivery, bool) {
	attempt := handling.From(ctx)
	if attempt == nil {
		return Delivery{}, false
	}
	return deliveryOf(attempt), true
}

func deliveryOf(attempt *handling.Attempt) Delivery {
	m := attempt.Message
	return Delivery{
		ID: m.ID, Topic: m.Topic, Subscription: attempt.Subscription, Type: m.Type, Key: m.Key,
		Version: m.Version, Time: m.Time, Headers: maps.Clone(m.Headers), Attempt: attempt.Number,
		CorrelationID: correlationOf(&m), CausationID: m.Headers[headerCausation],
		RoutingKey: m.Headers[driver.HeaderRoute], ContentType: envelope.ContentTypeOf(m),
	}
}
