package framework

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

// Topic is a named channel and the events that travel on it: the contract
// between a producer and its subscribers.
type Topic struct {
	name  string
	shape driver.Topic
	codec Codec // nil for JSON
	// untyped means that one of the events has a field of an interface type.
	untyped bool
	types   map[string]reflect.Type
	names   map[reflect.Type]string
	// chains has the upcasters of each type whose version is over 1, oldest first.
	chains map[string][]upcaster
	err    error
}

// Fanout declares a topic of which every subscription gets every event. Pass a
// zero value of each event, as in Fanout("orders", Placed{}, Paid{}), and an
// [Upcast] for each earlier version of one. An event whose EventType has a pointer
// receiver, as suits generated types, is listed and handled as a pointer.
//
// The name has up to 100 letters, digits, dots, dashes and underscores. A mistake
// here is reported when the topic is first used.
func Fanout(name string, events ...Event) *Topic {
	return declareTopic(caller(), driver.Fanout, name, events)
}

func declareTopic(at site, kind driver.Kind, name string, events []Event) *Topic {
	t := newTopic(name)
	if t.shape.Kind = kind; kind == driver.WorkQueue {
		t.shape.Queue.Name = name
	}
	return t.refuse(at, t.define(events))
}

func newTopic(name string) *Topic {
	return &Topic{
		name: name, shape: driver.Topic{Name: name},
		types: map[string]reflect.Type{}, names: map[reflect.Type]string{}, chains: map[string][]upcaster{},
	}
}

// refuse keeps err, unless it is nil, for when the topic is first used.
func (t *Topic) refuse(at site, err error) *Topic {
	if t.err == nil && err != nil {
		t.err = at.errorf("topic %q: %w", t.name, err)
	}
	return t
}

// reservedPrefix starts the names of the framework's own topics and inboxes.
const reservedPrefix = "millrace."

func (t *Topic) define(events []Event) error {
	if err := checkPublicName(t.name); err != nil {
		return err
	}
	var upcasters []upcaster
	for _, event := range events {
		if u, ok := event.(upcaster); ok {
			upcasters, t.untyped = append(upcasters, u), t.untyped || hasUntyped(u.from, map[reflect.Type]bool{})
			continue
		}
		goType := reflect.TypeOf(event)
		if goType == nil || goType.Kind() == reflect.Pointer && goType.Elem().Implements(reflect.TypeFor[Event]()) {
			return fmt.Errorf("list each event as a value, such as Placed{}, not as %T", event)
		}
		name := event.EventType()
		if name == "" || !isText(name) || len(name) > driver.MaxNameBytes {
			return fmt.Errorf("the EventType of %s must be text of 1 to %d bytes", goType, driver.MaxNameBytes)
		}
		if other, taken := t.types[name]; taken {
			return fmt.Errorf("%s and %s both have the EventType %q; an old version is listed with Upcast", other, goType, name)
		}
		t.types[name], t.names[goType] = goType, name
		t.untyped = t.untyped || hasUntyped(goType, map[reflect.Type]bool{})
	}
	return t.link(upcasters)
}

// Name returns the topic's name.
func (t *Topic) Name() string { return t.name }

// Produces makes a topic exist on the broker from the app's start, and reports a
// mistake in it then. Without it that happens at the first [Publisher.Publish].
// [Aggregate] and [Subscribe] do the same for their topics. An app with a store needs
// one of the three for any topic that is not a plain [Fanout].
func Produces(topic *Topic) fx.Option {
	at := caller()
	return fx.Invoke(func(e *engine) error { return at.wrap(e.addTopic(topic)) })
}

func (t *Topic) check() error {
	if t == nil {
		return errors.New("the topic is nil")
	}
	return t.err
}

// nameOf returns the event type of a Go type that the topic carries.
func (t *Topic) nameOf(goType reflect.Type) (string, error) {
	if name, ok := t.names[goType]; ok {
		return name, nil
	}
	var known []string
	for _, name := range slices.Sorted(maps.Keys(t.types)) {
		known = append(known, t.types[name].String())
	}
	return "", fmt.Errorf("topic %s has no event %s; it has [%s]", t.name, goType, strings.Join(known, ", "))
}
