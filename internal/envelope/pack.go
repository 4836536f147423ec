package envelope

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/framework/driver"
)

const (
	// Batch is the media type of a pack: a JSON array of structured CloudEvents.
	Batch = "application/cloudevents-batch+json"
	// Packed marks a pack as Millrace's own, and has the number of its events.
	Packed = "millrace-packed"
)

// packed is an event in a pack. Queues hold packs, so members are only ever added.
type packed struct {
	ID          string `json:"id"`
	Type        string `json:"type"`
	Time        string `json:"time"`
	Key         string `json:"partitionkey"`
	Version     string `json:"sequence"`
	Traceparent string `json:"traceparent"`
	Place       string `json:"millraceplace"`
	// Headers is the JSON of the other headers, since an attribute cannot be an object.
	Headers string          `json:"millraceheaders"`
	Data    json.RawMessage `json:"data"`
	Base64  []byte          `json:"data_base64"`
}

// AppendEvent appends the JSON of m as an element of a pack. Its strings must be UTF-8.
func AppendEvent(to []byte, m driver.Message) []byte {
	member := func(name, value string) {
		if value != "" {
			to = appendString(append(append(append(to, `,"`...), name...), `":`...), value)
		}
	}
	to = append(to, `{"specversion":"1.0"`...)
	member("id", m.ID)
	member("source", "/"+m.Topic)
	member("type", m.Type)
	to = append(m.Time.UTC().AppendFormat(append(to, `,"time":"`...), time.RFC3339Nano), '"')
	member("partitionkey", m.Key)
	if m.Version != 0 {
		member("sequence", strconv.FormatInt(m.Version, 10))
	}
	if m.Place.Log != "" {
		member("millraceplace", formatPlace(m.Place))
	}
	headers := m.Headers
	if parent := headers["traceparent"]; parent != "" {
		member("traceparent", parent)
		headers = maps.Clone(headers)
		delete(headers, "traceparent")
	}
	if len(headers) > 0 {
		text, _ := json.Marshal(headers) // strings always encode
		member("millraceheaders", string(text))
	}
	member("datacontenttype", m.Headers[ContentType]) // without which it is JSON
	if m.Headers[ContentType] == "" && isBareJSON(m.Body) {
		return append(append(append(to, `,"data":`...), m.Body...), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(to, `,"data_base64":"`...), m.Body), `"}`...)
}

// isBareJSON reports whether a body comes out of a JSON document as it went in.
func isBareJSON(body []byte) bool {
	return len(bytes.TrimSpace(body)) == len(body) && json.Valid(body) && utf8.Valid(body)
}

func appendString(to []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // strings always encode
			return append(to, quoted...)
		}
	}
	return append(append(append(to, '"'), s...), '"')
}

// Unpack returns the events of a message that is a pack, and false for any other, a
// malformed pack included.
func Unpack(pack driver.Message) ([]driver.Message, bool) {
	if !HasMedia(pack.Headers[ContentType], Batch) {
		return nil, false
	}
	if pack.Headers[Packed] == "" {
		return unpackForeign(pack)
	}
	var events []packed
	if json.Unmarshal(pack.Body, &events) != nil {
		return nil, false
	}
	messages := make([]driver.Message, len(events))
	for i, e := range events {
		m := &messages[i]
		*m = driver.Message{ID: e.ID, Topic: pack.Topic, Type: e.Type, Key: e.Key, Body: e.Data}
		if e.Data == nil {
			m.Body = e.Base64
		}
		if e.Headers != "" && json.Unmarshal([]byte(e.Headers), &m.Headers) != nil {
			return nil, false
		}
		for _, attribute := range [...][2]string{{Time, e.Time}, {Version, e.Version}, {Place, e.Place}, {"traceparent", e.Traceparent}} {
			if attribute[1] != "" {
				Read(m, attribute[0], attribute[1])
			}
		}
		if IsStray(pack) {
			m.Place = driver.Place{}
		}
	}
	return messages, true
}

// unpackForeign makes each element a structured event, so that none of its attributes is lost.
func unpackForeign(pack driver.Message) ([]driver.Message, bool) {
	var events []json.RawMessage
	if json.Unmarshal(pack.Body, &events) != nil || events == nil {
		return nil, false
	}
	messages := make([]driver.Message, len(events))
	for i, event := range events {
		messages[i] = driver.Message{Topic: pack.Topic, Headers: pack.Headers, Body: event}.WithHeaders(map[string]string{ContentType: Structured})
		AttributesOf(messages[i].Headers, event).Complete(&messages[i])
	}
	return messages, true
}
