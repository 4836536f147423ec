package framework

import (
	"reflect"
)

// Event is a fact that has happened. It travels and is stored as its JSON, unless its
// topic has another [Codec].
//
// An event may also have the method Validate() error. It is then checked before
// it is accepted, and again on delivery, where a failure poisons it.
type Event interface {
	// EventType names the event for good, as in "order.placed".
	EventType() string
}

// Versioned is an event whose JSON has changed in a way that the old one cannot be
// read as the new. An event without the method has version 1. Each version before
// the current one needs an [Upcast] in the topic.
type Versioned interface {
	Event
	EventVersion() int
}

// Keyed is a plain event that stays in order with the others of its key. The
// events of an aggregate need no such method: their key is the stream's id.
type Keyed interface {
	Event
	EventKey() string
}

// Routed is an event with a routing key of its own, for a [Direct] or [Wildcard] topic.
// That of any other is its EventType.
type Routed interface {
	Event
	RoutingKey() string
}

func validate(event any) error {
	if v, ok := event.(interface{ Validate() error }); ok {
		return v.Validate()
	}
	return nil
}

// newEvent returns a pointer to a zero event of a type that a topic lists.
func newEvent(goType reflect.Type) any {
	pointer := reflect.New(goType)
	if goType.Kind() == reflect.Pointer {
		pointer.Elem().Set(reflect.New(goType.Elem()))
	}
	return pointer.Interface()
}

func pointerTo(event Event) any {
	pointer := reflect.New(reflect.TypeOf(event))
	pointer.Elem().Set(reflect.ValueOf(event))
	return pointer.Interface()
}

// withMethods returns a pointer to an event as the value that has all the event's
// methods, which is the event itself if that is a pointer.
func withMethods(pointer any) any {
	if _, ok := pointer.(Event); ok {
		return pointer
	}
	return reflect.ValueOf(pointer).Elem().Interface()
}

// isNil reports whether event is nil, or a nil pointer.
func isNil(event Event) bool {
	value := reflect.ValueOf(event)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
