// Package envelope owns the mapping between a message's fields and its
// CloudEvents attributes, as they appear in AMQP headers and Watermill metadata.
package envelope

import (
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/framework/driver"
)

// The attributes that stand for fields of a message.
const (
	Prefix  = "cloudEvents_"
	ID      = Prefix + "id"
	Type    = Prefix + "type"
	Time    = Prefix + "time"
	Key     = Prefix + "partitionkey"
	Version = Prefix + "sequence"

	// ReplayOf has the id of the event that a message is a copy of.
	ReplayOf = "millrace-replay-of"
	// Causation has the id of what made a message be sent.
	Causation = "millrace-causation-id"
	// Place is "log:position:previous position:previous time in Unix microseconds".
	Place = "millrace-place"

	// These two stand for the properties of the same name, unless those are the usual ones.
	ContentType     = "millrace-content-type"
	ContentEncoding = "millrace-content-encoding"
)

// ContentTypeOf returns a message's content type, which is usually JSON if it has a type.
func ContentTypeOf(m driver.Message) string {
	if chosen, ok := m.Headers[ContentType]; ok || m.Type == "" {
		return chosen
	}
	return "application/json"
}

// IsStray reports whether a message was sent to another topic than the one it is read from,
// as when two share an exchange. Its place then says nothing about the reader's topic.
func IsStray(m driver.Message) bool {
	source := m.Headers[Source]
	return source != "" && strings.TrimPrefix(source, "/") != m.Topic
}

func formatTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

func parseTime(text string) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339Nano, text)
	at = at.UTC()
	return at, err == nil && at.After(time.Time{}) && at.Year() <= 9999
}

// NewID returns a UUID whose text sorts by time, which keeps index writes local.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Write calls set for each header of m, and each attribute that it has.
func Write(m driver.Message, set func(name, value string)) {
	for name, value := range m.Headers {
		set(name, value)
	}
	if m.Type != "" {
		set(Type, m.Type)
	}
	if m.Key != "" {
		set(Key, m.Key)
	}
	if m.Version != 0 {
		set(Version, strconv.FormatInt(m.Version, 10))
	}
	if _, spelled := m.Headers[Time]; !spelled && !m.Time.IsZero() {
		set(Time, formatTime(m.Time))
	}
	if m.Place.Log != "" {
		set(Place, formatPlace(m.Place))
	}
}

func formatPlace(p driver.Place) string {
	micros := int64(0)
	if !p.Previous.Time.IsZero() {
		micros = p.Previous.Time.UnixMicro()
	}
	text := append(make([]byte, 0, 64), p.Log...)
	for _, n := range [...]int64{p.Position, p.Previous.Position, micros} {
		text = strconv.AppendInt(append(text, ':'), n, 10)
	}
	return string(text)
}

func parsePlace(text string) (p driver.Place, ok bool) {
	var micros int64
	p.Log, text, _ = strings.Cut(text, ":")
	for _, into := range [...]*int64{&p.Position, &p.Previous.Position, &micros} {
		var field string
		field, text, _ = strings.Cut(text, ":")
		n, err := strconv.ParseUint(field, 10, 62)
		if err != nil || len(field) > 1 && field[0] == '0' {
			return p, false
		}
		*into = int64(n)
	}
	if micros != 0 {
		p.Previous.Time = time.UnixMicro(micros).UTC()
	}
	return p, text == "" && p.Log != "" && len(p.Log) <= 64 && p.Previous.Position < p.Position
}

// Read is the inverse of [Write] for one name. An attribute that does not parse, or
// that Write would spell differently, stays a header.
func Read(m *driver.Message, name, value string) {
	switch name {
	case Type:
		m.Type = value
		return
	case Key:
		m.Key = value
		return
	case Version:
		if version, err := strconv.ParseInt(value, 10, 64); err == nil && version > 0 && value[0] > '0' {
			m.Version = version
			return
		}
	case Place:
		if place, ok := parsePlace(value); ok {
			m.Place = place
			return
		}
	case Time:
		if at, ok := parseTime(value); ok {
			if m.Time = at; string(at.AppendFormat(make([]byte, 0, 40), time.RFC3339Nano)) == value {
				return
			}
		}
	}
	if m.Headers == nil {
		m.Headers = map[string]string{}
	}
	m.Headers[name] = value
}
