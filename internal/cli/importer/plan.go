// Package importer owns the turning of another app's contract into Go: a package of events
// and topics, and the subscriptions that take them.
package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/console"
)

// Topic is a variable of the generated package, and how to subscribe to it.
type Topic struct {
	Variable string
	// Keys are the routing keys to bind.
	Keys []string
	// Default is a zero value of the topic's only event, if its messages may name no type.
	Default string
	// Handled has the types of event that get a handler.
	Handled []string

	shape    driver.Topic
	messages []asyncapi.Message
	// offered has the types of all the topic's messages, picked or not.
	offered []string
}

// plan sorts the picked messages into topics. With none named, it picks all.
func (p *Package) plan(contract *asyncapi.Contract, on []string) error {
	var known []string
	for _, channel := range contract.Channels {
		var picked []asyncapi.Message
		for _, m := range channel.Messages {
			known = append(known, m.Type, channel.Topic.Name+"/"+m.Type)
			if len(on) == 0 || slices.Contains(on, m.Type) || slices.Contains(on, channel.Topic.Name+"/"+m.Type) {
				picked = append(picked, m)
			}
		}
		if len(picked) == 0 && len(on) > 0 {
			continue
		} else if len(picked) == 0 && channel.Err == nil {
			p.note("the channel %q is left out, since it has no message", channel.Topic.Name)
			continue
		}
		if err := p.addChannel(contract, channel, picked, len(on) > 0); err != nil {
			return fmt.Errorf("%w (--on can pick other messages)", err)
		}
	}
	for _, name := range on {
		if !slices.Contains(known, name) {
			return console.NotFound.Errorf("the file has no message %q; it has %q", name, typesOf(contract.Channels))
		}
	}
	if len(p.Topics) == 0 {
		return console.NotFound.Errorf("no channel of the file has a message")
	}
	for _, procedure := range contract.Procedures {
		p.note("the procedure %q is left out, since only events are imported", procedure.Name)
	}
	return nil
}

func typesOf(channels []asyncapi.Channel) (types []string) {
	for _, channel := range channels {
		for _, m := range channel.Messages {
			types = append(types, m.Type)
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

func (p *Package) addChannel(contract *asyncapi.Contract, channel asyncapi.Channel, picked []asyncapi.Message, named bool) error {
	if channel.Err != nil {
		return channel.Err
	}
	topic, err := p.topicFor(contract, channel)
	if err != nil {
		return err
	}
	p.notes(channel.Notes)
	keys := channel.Keys
	for _, m := range picked {
		if err := topic.add(m); err != nil {
			return fmt.Errorf("message %q: %w", m.Type, err)
		}
		p.notes(m.Notes)
		if !named && channel.Received && !channel.Sent {
			p.note("%q gets no handler, since the file's app receives it and does not send it; name it in --on to handle it too", m.Type)
			continue
		}
		if !m.Typed && len(topic.offered) == 1 {
			p.note("%q has no bindings.amqp.messageType, so a message is handled if its AMQP property type is absent or has that name", m.Type)
		} else if !m.Typed {
			p.note("%q has no bindings.amqp.messageType, so it is handled only if its sender sets the AMQP property type to that name", m.Type)
		}
		if !slices.Contains(topic.Handled, m.Type) {
			topic.Handled = append(topic.Handled, m.Type)
		}
		switch {
		case channel.Keys != nil:
		case topic.shape.Kind == driver.Wildcard:
			keys = []string{"#"}
		case topic.shape.Kind == driver.Direct:
			keys = []string{m.Type}
			p.note("the file has no routing key for %q, so its type is bound; --bind names others", m.Type)
		}
		topic.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(topic.Keys, keys))))
	}
	return nil
}

// topicFor gives channels on one exchange one topic, and so one subscription, which keeps
// their order. A channel that only its routing key tells from the others gets its own.
func (p *Package) topicFor(contract *asyncapi.Contract, channel asyncapi.Channel) (*Topic, error) {
	apart := func(c asyncapi.Channel) bool {
		return c.Keys != nil && slices.ContainsFunc(c.Messages, func(m asyncapi.Message) bool { return !m.Typed })
	}
	group := func(c asyncapi.Channel) string {
		if apart(c) {
			return c.Place() + "\n" + strings.Join(c.Keys, "\n")
		}
		return c.Place()
	}
	shape := channel.Topic
	for _, other := range p.Topics {
		if other.shape.Name != shape.Name {
			continue
		}
		if other.shape.Kind != shape.Kind || (asyncapi.Channel{Topic: other.shape}).Place() != channel.Place() {
			return nil, fmt.Errorf("two channels make the topic %q, and their AMQP bindings disagree", shape.Name)
		}
		shape = other.shape
	}
	key := group(channel)
	if p.groups[key] == nil {
		siblings := slices.DeleteFunc(slices.Clone(contract.Channels), func(c asyncapi.Channel) bool { return group(c) != key })
		p.groups[key] = &Topic{shape: shape, offered: typesOf(siblings)}
		p.Topics = append(p.Topics, p.groups[key])
	}
	return p.groups[key], nil
}

func (t *Topic) add(m asyncapi.Message) error {
	switch {
	case m.Err != nil:
		return m.Err
	case m.Payload == nil:
		return fmt.Errorf("its content type is %q, and only JSON is imported", m.ContentType)
	case m.Type == "" || len(m.Type) > driver.MaxNameBytes:
		return fmt.Errorf("its name must have 1 to %d bytes", driver.MaxNameBytes)
	}
	for _, other := range t.messages {
		if other.Type == m.Type && other.Payload.Key() != m.Payload.Key() {
			return fmt.Errorf("%s has two messages of that name, with different payloads; give each its own name", cmp.Or(t.shape.Exchange.Name, t.shape.Name))
		} else if other.Type == m.Type {
			return nil
		}
	}
	t.messages = append(t.messages, m)
	return nil
}
