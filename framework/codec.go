package framework

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
)

// Codec turns events into bodies and back. Both methods get a pointer to the event.
type Codec interface {
	// ContentType is the media type of the bodies, such as "application/x-protobuf".
	ContentType() string
	Marshal(event Event) ([]byte, error)
	Unmarshal(body []byte, into Event) error
}

// WithCodec returns the topic with another codec than JSON. Stored events are read with
// it too, so a topic keeps its codec for good.
func (t Topic) WithCodec(codec Codec) *Topic {
	if t.codec = codec; codec == nil || checkID("content type", codec.ContentType()) != nil {
		return t.refuse(caller(), errors.New("WithCodec needs a codec with a content type"))
	}
	return &t
}

const jsonType = "application/json"

func (t *Topic) contentType() string {
	if t.codec == nil {
		return jsonType
	}
	return t.codec.ContentType()
}

func encodeJSON(value any) ([]byte, error) {
	body, err := json.Marshal(value)
	if string(body) == "null" {
		return nil, errors.New("its JSON is null")
	}
	return body, err
}

// decodeJSON ignores unknown fields, so that a producer can add some. With untyped, a
// number in a field of type any becomes a json.Number, which loses no digit.
func decodeJSON(body []byte, into any, untyped bool) error {
	switch trimmed := bytes.TrimSpace(body); {
	case len(trimmed) == 0:
		return errors.New("the body is empty")
	case string(trimmed) == "null":
		return errors.New("the body is null")
	case !untyped:
		return json.Unmarshal(body, into)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("the body goes on after its first JSON value")
	}
	return nil
}

// hasUntyped reports whether a value of the type may hold an interface.
func hasUntyped(goType reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[goType] {
		return false
	}
	switch seen[goType] = true; goType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return hasUntyped(goType.Elem(), seen)
	case reflect.Struct:
		for field := range goType.Fields() {
			if (field.IsExported() || field.Anonymous) && hasUntyped(field.Type, seen) {
				return true
			}
		}
	}
	return goType.Kind() == reflect.Interface
}
