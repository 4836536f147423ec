package envelope

import (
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

// Attributes are a CloudEvent's, by their names in lower case, as another sender wrote them.
type Attributes map[string]string

// AttributesOf reads those in a message's headers, under any of their prefixes, and in
// the JSON of a structured event, which may be nil.
func AttributesOf(headers map[string]string, structured []byte) (event Attributes) {
	add := func(name, value string, yielding bool) {
		if event == nil {
			event = Attributes{}
		}
		name = strings.ToLower(name)
		if _, has := event[name]; !has || !yielding {
			event[name] = value
		}
	}
	for name, value := range headers {
		for _, prefix := range [...]string{Prefix, "cloudEvents:", "ce-"} {
			if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
				// A retry adds Millrace's own beside those of a sender with another prefix.
				add(name[len(prefix):], value, strings.HasPrefix(name, Prefix))
			}
		}
	}
	if structured != nil {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(structured, &members) // a body that is no event has no type
		for name, raw := range members {
			if value := ""; !strings.HasPrefix(name, "data") && json.Unmarshal(raw, &value) == nil {
				add(name, value, false)
			}
		}
	}
	return event
}

// Complete fills in what a received message lacks.
func (event Attributes) Complete(m *driver.Message) {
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
func (event Attributes) id(topic string) string {
	id, source := event["id"], event["source"]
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
