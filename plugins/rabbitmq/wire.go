package rabbitmq

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/content"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/failure"
)

const (
	headerSpec   = envelope.Prefix + "specversion"
	headerSource = envelope.Source
	specVersion  = "1.0"

	// originalPrefix goes before the name of a header or property that would make
	// the broker reroute, expire or refuse a message when it is sent again.
	originalPrefix = "millrace-original-"
	// headerDropped names the headers that had to make room for the failure's record.
	headerDropped = "millrace-dropped-headers"

	// maxHeaderFrame is the room for headers in the broker's frame of 128 KiB, past
	// which it closes the connection. The rest is for the properties.
	maxHeaderFrame = 125 << 10

	year10000 = 253402300800 // in Unix seconds
)

// Marshaler is Millrace's wire format, for Watermill messages. Stock watermill-amqp
// reads what it writes, and it reads what stock writes. It accepts any delivery:
// headers that are not strings become their text.
type Marshaler struct{}

var _ wmamqp.Marshaler = Marshaler{}

// Marshal implements watermill-amqp's Marshaler.
func (Marshaler) Marshal(msg *message.Message) (amqp.Publishing, error) {
	m := driver.Message{ID: msg.UUID, Body: msg.Payload}
	for name, value := range msg.Metadata {
		envelope.Read(&m, name, value)
	}
	if err := m.CheckLimits(); err != nil {
		return amqp.Publishing{}, err
	}
	return encode(m), nil
}

// Unmarshal implements watermill-amqp's Marshaler.
func (Marshaler) Unmarshal(delivery amqp.Delivery) (*message.Message, error) {
	m := decode("", delivery)
	msg := message.NewMessage(m.ID, m.Body)
	envelope.Write(m, msg.Metadata.Set)
	return msg, nil
}

func encode(m driver.Message) amqp.Publishing {
	headers := make(amqp.Table, len(m.Headers)+8)
	headers[wmamqp.DefaultMessageUUIDHeaderKey] = m.ID
	if m.Type != "" {
		headers[headerSpec], headers[envelope.ID], headers[headerSource] = specVersion, m.ID, "/"+m.Topic
	} else if m.Place.Log != "" {
		headers[headerSource] = "/" + m.Topic
	}
	envelope.Write(m, func(name, value string) {
		if !isBrokers(name) && name != envelope.ContentType && name != envelope.ContentEncoding {
			headers[shortString(harmless(name))] = value
		}
	})
	p := amqp.Publishing{
		Headers: headers, Body: m.Body, DeliveryMode: amqp.Persistent,
		ContentType: shortString(envelope.ContentTypeOf(m)), ContentEncoding: shortString(m.Headers[envelope.ContentEncoding]),
		MessageId: shortString(m.ID), Type: shortString(m.Type), Timestamp: m.Time,
	}
	restoreNative(&p, m.Native)
	fitFrame(headers)
	return p
}

// shortString returns s if an AMQP short string can hold it, and else "".
func shortString(s string) string {
	if len(s) > driver.MaxNameBytes {
		return ""
	}
	return s
}

// fitFrame drops the largest headers of a message that another client filled to the
// brim, so that it can still be retried and poisoned.
func fitFrame(headers amqp.Table) {
	size := wireSize(headers)
	if size <= maxHeaderFrame {
		return
	}
	names := slices.SortedFunc(maps.Keys(headers), func(a, b string) int {
		return cmp.Compare(len(b)+wireSize(headers[b]), len(a)+wireSize(headers[a]))
	})
	const noteSize = 512
	var dropped []string
	for _, name := range names {
		if size > maxHeaderFrame-2*noteSize && (!isEssential(name) || wireSize(headers[name]) > 4<<10) {
			size -= 1 + len(name) + wireSize(headers[name])
			delete(headers, name)
			dropped = append(dropped, name)
		}
	}
	note := strings.Join(dropped, ",")
	headers[headerDropped] = note[:min(len(note), noteSize)]
}

// isEssential reports whether a retry or a redrive depends on a header.
func isEssential(name string) bool {
	switch name {
	case wmamqp.DefaultMessageUUIDHeaderKey, envelope.ID, envelope.Type, envelope.Key, envelope.Version, envelope.Time, "traceparent",
		failure.HeaderAttempts, failure.HeaderCause, failure.HeaderFailedAt, failure.HeaderTraceID, failure.HeaderPoisoned:
		return true
	}
	return false
}

// wireSize is at least the number of bytes that a header's value takes.
func wireSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		return 5 + len(value)
	case []byte:
		return 5 + len(value)
	case []any:
		for _, item := range value {
			size += wireSize(item)
		}
	case amqp.Table:
		for name, item := range value {
			size += 1 + len(name) + wireSize(item)
		}
	default:
		return 9
	}
	return 5 + size
}

// decode accepts any delivery, and loses nothing that its sender set.
func decode(topic string, d amqp.Delivery) driver.Message {
	text := func(name string) string { return render(d.Headers[name]) }
	m := driver.Message{
		ID:    cmp.Or(render(d.MessageId), text(wmamqp.DefaultMessageUUIDHeaderKey)),
		Type:  cmp.Or(text(envelope.Type), render(d.Type)),
		Topic: topic, Body: d.Body,
	}
	// Some clients put milliseconds here, which is no time that can be written.
	if seconds := d.Timestamp.Unix(); 0 < seconds && seconds < year10000 {
		m.Time = d.Timestamp.UTC()
	}
	// An id that Watermill or Millrace has given stands. Another may only repeat a CloudEvent's.
	firm := m.ID == text(wmamqp.DefaultMessageUUIDHeaderKey)
	sourced := !firm && text(headerSource) != "" && text(headerSource) != "/"+topic
	var typed map[string]nativeValue
	for name, value := range d.Headers {
		s, plain := value.(string)
		if isBrokers(name) || plain && isImplied(m, name, s) && (name != envelope.ID || !sourced) {
			continue
		}
		name = harmless(name)
		if !plain || !isPortable(s) {
			if typed == nil {
				typed = map[string]nativeValue{}
			}
			typed[name] = toNative(value)
			s = render(typed[name].value())
		}
		if name != envelope.Type {
			envelope.Read(&m, name, s)
		}
	}
	if d.Expiration != "" {
		envelope.Read(&m, originalPrefix+"expiration", d.Expiration)
	}
	if d.UserId != "" {
		envelope.Read(&m, originalPrefix+"user-id", d.UserId)
	}
	m.Type = text(envelope.Type) // CloudEvents come before the property
	if d.ContentType != "" && d.ContentType != envelope.ContentTypeOf(m) {
		envelope.Read(&m, envelope.ContentType, render(d.ContentType))
	}
	if d.ContentEncoding != "" {
		envelope.Read(&m, envelope.ContentEncoding, render(d.ContentEncoding))
	}
	event := envelope.AttributesOf(m.Headers, content.Envelope(m.Headers, m.Body))
	if !firm && m.ID == event["id"] {
		m.ID = "" // it is unique only with its source
	}
	event.Complete(&m)
	m.Type = cmp.Or(m.Type, render(d.Type))
	m.Native = saveNative(d, m, typed)
	return m
}

// isImplied reports whether [encode] writes a header from the fields of m.
func isImplied(m driver.Message, name, value string) bool {
	switch name {
	case wmamqp.DefaultMessageUUIDHeaderKey:
		return value == m.ID
	case envelope.ID:
		return m.Type != "" && value == m.ID
	case headerSpec:
		return m.Type != "" && value == specVersion
	case headerSource:
		return m.Type != "" && value == "/"+m.Topic
	}
	return false
}

// harmless renames the headers that the broker would route by.
func harmless(name string) string {
	if name == "CC" || name == "BCC" {
		return originalPrefix + name
	}
	return name
}

// isBrokers reports whether a header is the broker's account of one queue's deliveries.
func isBrokers(name string) bool {
	return strings.HasPrefix(name, "x-") && (name == "x-delivery-count" || name == "x-acquired-count" || name == "x-death" ||
		strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-"))
}

// received is [decode] for a delivery from a subscription's queue. A message that comes
// back from a retry has its routing key in a header.
func received(sub driver.Subscription, d amqp.Delivery) driver.Message {
	m := decode(sub.Topic, d)
	if envelope.IsStray(m) {
		m.Place = driver.Place{}
	}
	if sub.Layout != nil && sub.Layout.Topic.Kind.Routed() && d.Exchange != "" && d.Exchange != dueExchange {
		if delete(m.Headers, driver.HeaderRoute); d.RoutingKey != "" {
			envelope.Read(&m, driver.HeaderRoute, render(d.RoutingKey))
		}
	}
	return m
}
