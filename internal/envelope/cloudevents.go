package envelope

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/framework/driver"
)

// Structured is the media type of a CloudEvent whose attributes are in its JSON body.
const Structured = "application/cloudevents+json"

// Source is the attribute that names an event's sender.
const Source = Prefix + "source"

// foreign is a CloudEvent's attributes as another sender wrote them.
type foreign map[string]string

// Interpret fills in what a received message lacks from the CloudEvents attributes in
// its headers, under any of their prefixes, or in its body. Both stay as they are.
func Interpret(m *driver.Message) {
	var event foreign
	add := func(name, value string) {
		if event == nil {
			event = foreign{}
		}
		event[strings.ToLower(name)] = value
	}
	for name, value := range m.Headers {
		for _, prefix := range [...]string{Prefix, "cloudEvents:", "ce-"} {
			if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
				add(name[len(prefix):], value)
			}
		}
	}
	if HasMedia(m.Headers[ContentType], Structured) {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(bytes.TrimPrefix(m.Body, []byte("\ufeff")), &members) // a body that is no event has no type
		for name, raw := range members {
			if value := ""; !strings.HasPrefix(name, "data") && json.Unmarshal(raw, &value) == nil {
				add(name, value)
			}
		}
	}
	if event == nil {
		return
	}
	m.ID, m.Type, m.Key = cmp.Or(m.ID, event.id(m.Topic)), cmp.Or(m.Type, event["type"]), cmp.Or(m.Key, event["partitionkey"])
	if at, ok := parseTime(event["time"]); ok && m.Time.IsZero() {
		m.Time = at
	}
	for _, name := range [...]string{"traceparent", "tracestate"} {
		if m.Headers[name] == "" && event[name] != "" {
			m.Headers[name] = event[name]
		}
	}
}

// id is unique in a topic. CloudEvents asks that only of the source and the id together.
func (e foreign) id(topic string) string {
	id, source := e["id"], e["source"]
	if id == "" || source == "" || source == "/"+topic || uuid.Validate(id) == nil {
		return id
	}
	return source + " " + id
}

// HasMedia reports whether a content type is of a media type, whatever its parameters.
func HasMedia(contentType, media string) bool {
	first, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(first), media)
}

// Data returns the payload of a structured event.
func Data(body []byte) ([]byte, error) {
	var event struct {
		Data        json.RawMessage `json:"data"`
		Base64      []byte          `json:"data_base64"`
		ContentType string          `json:"datacontenttype"`
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return nil, fmt.Errorf("the body is no CloudEvent: %w", err)
	}
	if event.Base64 != nil {
		return event.Base64, nil
	}
	if text := ""; event.ContentType != "" && !strings.Contains(event.ContentType, "json") && json.Unmarshal(event.Data, &text) == nil {
		return []byte(text), nil
	}
	return event.Data, nil
}
