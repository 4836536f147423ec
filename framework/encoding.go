package framework

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/content"
	"github.com/millrace/millrace/internal/envelope"
)

// encode turns events into new messages.
func (t *Topic) encode(events []Event) (_ []driver.Message, err error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	messages := make([]driver.Message, len(events))
	for i := 0; i < len(events) && err == nil; i++ {
		err = t.encodeInto(&messages[i], events[i])
	}
	return messages, err
}

func (t *Topic) encodeInto(m *driver.Message, event Event) (err error) {
	if isNil(event) {
		return errors.New("an event is nil")
	}
	value := reflect.ValueOf(event)
	if _, listed := t.names[value.Type()]; !listed {
		value = reflect.Indirect(value)
	}
	name, err := t.nameOf(value.Type())
	if err != nil {
		return err
	}
	// Through a pointer, methods count whichever receiver they have, as they do on delivery.
	if value.Kind() != reflect.Pointer {
		pointer := reflect.New(value.Type())
		pointer.Elem().Set(value)
		event, _ = reflect.TypeAssert[Event](pointer)
	}
	if err := validate(event); err != nil {
		return fmt.Errorf("invalid %s: %w", name, err)
	}
	*m = driver.Message{ID: envelope.NewID(), Topic: t.name, Type: name}
	if t.codec == nil {
		m.Body, err = encodeJSON(event)
	} else {
		setHeader(m, envelope.ContentType, t.codec.ContentType())
		m.Body, err = t.codec.Marshal(event)
	}
	if err != nil {
		return fmt.Errorf("encode %s: %w", name, err)
	}
	if keyed, ok := event.(Keyed); ok {
		m.Key = keyed.EventKey()
	}
	if chain := t.chains[name]; len(chain) > 0 {
		setHeader(m, headerEventVersion, strconv.Itoa(len(chain)+1))
	}
	route := name
	if routed, ok := event.(Routed); ok {
		route = routed.RoutingKey()
	}
	return t.address(m, route)
}

// address gives a message its routing key, if the topic has a use for one.
func (t *Topic) address(m *driver.Message, route string) error {
	if !t.shape.Kind.Routed() || route == "" {
		return nil
	}
	setHeader(m, driver.HeaderRoute, route)
	return checkID("routing key", route)
}

// read returns a pointer to a message's event, in its current version.
func (t *Topic) read(m *driver.Message, body []byte) (any, error) {
	goType, ok := t.types[m.Type]
	if !ok {
		return nil, fmt.Errorf("topic %s has no event of type %q", t.name, m.Type)
	}
	behind, err := t.upcastersFor(m)
	if err != nil {
		return nil, err
	}
	if len(behind) > 0 {
		goType = behind[0].from
	}
	pointer := newEvent(goType)
	if body, err = content.Of(m.Headers, body, t.codec == nil); err == nil && t.codec == nil {
		err = decodeJSON(body, pointer, t.untyped)
	} else if err == nil {
		err = t.codec.Unmarshal(body, withMethods(pointer).(Event))
	}
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", m.Type, err)
	}
	for _, u := range behind {
		if pointer, err = u.convert(pointer); err != nil {
			return nil, fmt.Errorf("upcast %s from version %d: %w", m.Type, versionOf(u.from), err)
		}
	}
	return pointer, nil
}

// decode returns the event of a stored message. It is not validated again, since a
// stream's past stands whatever today's rules are.
func (t *Topic) decode(m driver.Message) (Event, error) {
	pointer, err := t.read(&m, m.Body)
	if err != nil {
		return nil, err
	}
	event, _ := reflect.TypeAssert[Event](reflect.ValueOf(pointer).Elem())
	return event, nil
}

// received returns a pointer to the event of a delivered message. body is the
// message's, as middleware left it. An error is permanent unless the event is newer
// than this build.
func (t *Topic) received(m driver.Message, body []byte) (any, error) {
	pointer, err := t.read(&m, body)
	if errors.Is(err, errNewerVersion) {
		return nil, err
	} else if err != nil {
		return nil, Permanent(err)
	}
	if err := validate(withMethods(pointer)); err != nil {
		return nil, Permanent(fmt.Errorf("invalid %s: %w", m.Type, err))
	}
	return pointer, nil
}
