package asyncapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/catalog"
)

// The extensions that hold what AsyncAPI has no field for. Saved contracts have them, so
// they never change.
const (
	keyTopic        = "x-millrace-topic"
	keyExisting     = "x-millrace-existing"
	keyVersion      = "x-millrace-version"
	keyEarlier      = "x-millrace-earlier"
	keySubscription = "x-millrace-subscription"
	keyProcedure    = "x-millrace-procedure"
)

const jsonType = "application/json"

type object = map[string]any

// Document is an AsyncAPI 3 document, to be written as JSON or by [Document.YAML].
type Document struct {
	AsyncAPI           string `json:"asyncapi"`
	Info               object `json:"info"`
	DefaultContentType string `json:"defaultContentType"`
	Channels           object `json:"channels"`
	Operations         object `json:"operations"`
	Components         struct {
		Schemas schemas `json:"schemas"`
	} `json:"components"`
}

// Export describes an app. The same catalog always gives the same document.
func Export(app catalog.App, version string) (*Document, error) {
	d := &Document{
		AsyncAPI: "3.0.0", Info: object{"title": app.Name, "version": version}, DefaultContentType: jsonType,
		Channels: object{}, Operations: object{},
	}
	d.Components.Schemas = schemas{}
	for _, topic := range app.Topics {
		if topic.Internal {
			continue
		}
		if err := d.addTopic(topic, app.Subscriptions); err != nil {
			return nil, err
		}
	}
	for _, procedure := range app.Procedures {
		if err := d.addProcedure(procedure); err != nil {
			return nil, fmt.Errorf("procedure %s: %w", procedure.Name, err)
		}
	}
	return d, nil
}

// Contract returns what a reader of the document learns.
func (d *Document) Contract() (*Contract, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	root, err := parse("app.json", text)
	if err != nil {
		return nil, err
	}
	return read(root)
}

func (d *Document) addTopic(topic catalog.Topic, subscriptions []catalog.Subscription) error {
	messages, channel := object{}, channelOf(topic.Topic)
	channel["messages"] = messages
	at := "#/channels/" + add(d.Channels, topic.Name, any(channel))
	var all []object
	for _, event := range topic.Events {
		message, err := d.message(event, topic.ContentType)
		if err != nil {
			return fmt.Errorf("event %s: %w", event.Type, err)
		}
		all = append(all, ref(at+"/messages/"+add(messages, event.Type, any(message))))
	}
	if topic.Produced {
		add(d.Operations, "send."+topic.Name, any(operationOn(at, "send", all, object{"deliveryMode": 2, "timestamp": true})))
	}
	for _, s := range subscriptions {
		if s.Topic != topic.Name {
			continue
		}
		var handled []object
		for i, event := range topic.Events {
			if s.All || slices.Contains(s.Types, event.Type) {
				handled = append(handled, all[i])
			}
		}
		amqp, details := object{"ack": true}, object{"name": s.Name, "queue": s.Queue, "ordered": s.Ordered}
		if s.Partitions > 1 {
			details["partitions"] = s.Partitions
		}
		if layout := s.Layout; layout != nil {
			details["queue"] = cmp.Or(layout.Queue.Name, s.Queue)
			if len(layout.Bindings) > 0 {
				amqp["cc"] = layout.Bindings
			}
			if layout.Broadcast {
				details["broadcast"] = true
				delete(details, "queue")
			}
		}
		operation := operationOn(at, "receive", handled, amqp)
		operation[keySubscription] = details
		add(d.Operations, "receive."+topic.Name+"."+s.Name, any(operation))
	}
	return nil
}

func channelOf(topic driver.Topic) object {
	if topic.Kind == driver.WorkQueue {
		channel := queueChannel(cmp.Or(topic.Queue.Name, topic.Name))
		channel[keyTopic], channel[keyExisting] = topic.Name, topic.Queue.Existing
		return channel
	}
	name := cmp.Or(topic.Exchange.Name, topic.Name)
	channel := object{keyTopic: topic.Name, "address": name, "bindings": bindings(object{"is": "routingKey", "exchange": object{
		"name": name, "type": cmp.Or(topic.Kind, "fanout"), "durable": !topic.Exchange.Transient, "autoDelete": false,
	}})}
	if topic.Kind.Routed() {
		channel["address"] = nil // it would be the routing key, which each message picks
	}
	if topic.Exchange.Existing {
		channel[keyExisting] = true
	}
	return channel
}

func queueChannel(name string) object {
	return object{"address": name, "bindings": bindings(object{"is": "queue", "queue": object{"name": name}})}
}

func (d *Document) message(event catalog.Event, contentType string) (message object, err error) {
	message = object{"name": event.Type, "contentType": cmp.Or(contentType, jsonType), "bindings": bindings(object{"messageType": event.Type})}
	if event.Version > 1 {
		message[keyVersion] = event.Version
	}
	if event.Schema == nil {
		return message, nil
	}
	if message["payload"], err = d.Components.Schemas.add(event.Type, event.Schema); err != nil {
		return nil, err
	}
	earlier := make([]object, len(event.Earlier))
	for i, schema := range event.Earlier {
		if earlier[i], err = d.Components.Schemas.add(event.Type+".v"+strconv.Itoa(i+1), schema); err != nil {
			return nil, err
		}
		message[keyEarlier] = earlier
	}
	return message, nil
}

func (d *Document) addProcedure(p catalog.Procedure) error {
	side := func(name string, channel object, schema json.RawMessage) (at string, messages []object, err error) {
		payload, err := d.Components.Schemas.add(p.Name+"."+name, schema)
		channel["messages"] = object{name: object{
			"name": p.Name + "." + name, "payload": payload,
		}}
		at = "#/channels/" + add(d.Channels, p.Name+"."+name, any(channel))
		return at, []object{ref(at + "/messages/" + name)}, err
	}
	requests, request, err := side("request", queueChannel(p.Name), p.Request)
	if err != nil {
		return err
	}
	replies, reply, err := side("reply", object{"address": nil, "description": "The queue in the request's reply_to property."}, p.Reply)
	operation := operationOn(requests, "receive", request, object{"ack": true})
	operation[keyProcedure], operation["reply"] = p.Name, object{"channel": ref(replies), "messages": reply}
	add(d.Operations, "answer."+p.Name, any(operation))
	return err
}

func operationOn(channel, action string, messages []object, amqp object) object {
	operation := object{"action": action, "channel": ref(channel), "bindings": bindings(amqp)}
	if messages != nil {
		operation["messages"] = messages
	}
	return operation
}

func bindings(amqp object) object {
	amqp["bindingVersion"] = "0.3.0"
	return object{"amqp": amqp}
}

func ref(to string) object { return object{"$ref": to} }

// add puts a value under a free key that is like the name, and needs no escape in a pointer.
func add[T any](to map[string]T, name string, value T) string {
	base := regexp.MustCompile(`[^A-Za-z0-9._-]`).ReplaceAllString(name, "_")
	for key, n := base, 2; ; key, n = base+"_"+strconv.Itoa(n), n+1 {
		if _, taken := to[key]; !taken {
			to[key] = value
			return key
		}
	}
}
