package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

// RawMessage is a message whose body is bytes. Every field may be empty.
type RawMessage struct {
	Type string
	// Version is the [Versioned] event's. Zero stands for 1.
	Version int
	Key     string
	// RoutingKey counts on a [Direct] or [Wildcard] topic. The default is Type.
	RoutingKey string
	// ContentType is by default that of the topic's codec, or none if Type is empty.
	ContentType string
	// Headers that are sent follow the rules of [WithHeader].
	Headers map[string]string
	Body    []byte
}

// PublishRaw is [Publisher.Publish] for bodies that are sent as they are, unchecked.
func (p *Publisher) PublishRaw(ctx context.Context, topic *Topic, messages ...RawMessage) error {
	return p.publish(ctx, nil, topic, func() (batch []driver.Message, err error) {
		batch = make([]driver.Message, len(messages))
		for i := 0; i < len(messages) && err == nil; i++ {
			batch[i], err = topic.wrap(messages[i])
		}
		return batch, err
	})
}

// Encode returns the message that stands for an event of the topic.
func (t *Topic) Encode(event Event) (RawMessage, error) {
	messages, err := t.encode([]Event{event})
	if err != nil {
		return RawMessage{}, err
	}
	raw := rawFrom(messages[0])
	raw.Headers = nil
	return raw, nil
}

// Decode returns the event of a message, upcast and validated as for a handler.
func (t *Topic) Decode(message RawMessage) (Event, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	m := driver.Message{Type: message.Type, Headers: maps.Clone(message.Headers), Body: message.Body}
	t.label(&m, message)
	event, err := t.decode(m)
	if err == nil {
		err = validate(withMethods(pointerTo(event)))
	}
	return event, err
}

func rawFrom(m driver.Message) RawMessage {
	version, _ := strconv.Atoi(m.Headers[headerEventVersion]) // zero without the header
	return RawMessage{
		Type: m.Type, Version: version, Key: m.Key, RoutingKey: m.Headers[driver.HeaderRoute],
		ContentType: envelope.ContentTypeOf(m), Headers: maps.Clone(m.Headers), Body: m.Body,
	}
}

// wrap returns a new message with the content of raw.
func (t *Topic) wrap(raw RawMessage) (driver.Message, error) {
	m := driver.Message{ID: envelope.NewID(), Topic: t.name, Type: raw.Type, Key: raw.Key, Body: append([]byte{}, raw.Body...)}
	if !isText(raw.Type) || raw.Version < 0 || raw.ContentType != "" && !isID(raw.ContentType) {
		return m, errors.New("the type or the content type is not UTF-8 text of up to 255 bytes, or the version is negative")
	}
	if raw.RoutingKey != "" && !t.shape.Kind.Routed() {
		return m, fmt.Errorf("it does not route by key, so the routing key %q would be lost", raw.RoutingKey)
	}
	t.label(&m, raw)
	return m, errors.Join(setUsersHeaders(&m, raw.Headers), t.address(&m, cmp.Or(raw.RoutingKey, raw.Type)))
}

// label gives m the headers that say how to read the body of raw.
func (t *Topic) label(m *driver.Message, raw RawMessage) {
	if raw.Type != "" {
		raw.ContentType = cmp.Or(raw.ContentType, t.contentType())
	}
	if raw.ContentType != "" && raw.ContentType != envelope.ContentTypeOf(*m) {
		setHeader(m, envelope.ContentType, raw.ContentType)
	}
	if raw.Version > 1 {
		setHeader(m, headerEventVersion, strconv.Itoa(raw.Version))
	}
}
