package asyncapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
)

// route reads where on a broker a channel's messages are, from its AMQP bindings.
func (d document) route(c *Channel, key, address string, n *node, operations []operation) {
	for _, op := range operations {
		c.Sent, c.Received = c.Sent || op.sends, c.Received || !op.sends
		if reply := d.at(op.layers[0], "reply"); reply != nil {
			d.note(reply, "the sender expects a reply, which an event's handler does not send")
		}
	}
	amqp := d.at(n, "bindings", "amqp")
	exchange, queue := d.at(amqp, "exchange"), d.at(amqp, "queue")
	name, kind := d.text(exchange.get("name")), d.text(exchange.get("type"))
	switch {
	case d.text(amqp.get("is")) == "queue", kind == "default", exchange == nil && queue != nil:
		name = cmp.Or(d.text(queue.get("name")), address, key)
		// Its owner has declared it, with arguments that AsyncAPI cannot tell.
		c.Topic = driver.Topic{Kind: driver.WorkQueue, Queue: driver.Queue{Name: name, Existing: d.flag(n.get(keyExisting), true)}}
	case name == "":
		name = cmp.Or(address, key)
		d.note(n, "channel %q names no AMQP exchange, so it is taken to be the exchange %q, of type %s", key, name, cmp.Or(kind, "fanout"))
		kind = cmp.Or(kind, "fanout")
		fallthrough
	default:
		c.Topic = driver.Topic{Exchange: driver.Exchange{
			Name: name, Transient: !d.flag(exchange.get("durable"), true),
			Existing: kind == "" || d.flag(exchange.get("autoDelete"), false) || d.flag(n.get(keyExisting), false),
		}}
		d.exchangeKind(c, kind, n)
	}
	if strings.ContainsAny(name, "{}") {
		d.fail(n, "the name %q has a parameter, and only a routing key may; name the exchange in bindings.amqp.exchange", name)
	}
	c.Topic.Name = cmp.Or(d.text(n.get(keyTopic)), topicName(name))
	if c.Topic.Name != name && n.get(keyTopic) == nil && c.Topic.Kind != driver.WorkQueue {
		c.Topic.Exchange.Existing = true
	}
	c.Topic.Exchange.Transient = c.Topic.Exchange.Transient && !c.Topic.Exchange.Existing
	if c.Topic.Name == name {
		c.Topic.Exchange.Name, c.Topic.Queue.Name = "", ""
	}
	if c.Topic.Kind.Routed() {
		if address != "" && address != name {
			c.Keys = append(c.Keys, d.pattern(c.Topic.Kind, address, n))
		}
		for _, op := range operations {
			// In an exported document, the keys of a subscription are its own affair.
			if cc := d.merged(op.layers, "bindings", "amqp", "cc"); cc != nil && n.get(keyTopic) == nil {
				for _, key := range cc.items {
					c.Keys = append(c.Keys, d.pattern(c.Topic.Kind, d.text(key), key))
				}
			}
		}
		slices.Sort(c.Keys)
		c.Keys = slices.Compact(c.Keys)
	}
}

func (d document) exchangeKind(c *Channel, kind string, at *node) {
	switch kind {
	case "fanout":
	case "":
		d.note(at, "the exchange %q has no type, so it is bound as a topic exchange, and is not declared", c.Topic.Exchange.Name)
		c.Topic.Kind = driver.Wildcard
	case string(driver.Direct), string(driver.Wildcard):
		c.Topic.Kind = driver.Kind(kind)
	default:
		d.fail(at, "an exchange of type %q is not supported; fanout, direct and topic are", kind)
	}
}

// pattern turns each parameter of a routing key into a wildcard.
func (d document) pattern(kind driver.Kind, key string, at *node) string {
	words := strings.Split(key, ".")
	for i, word := range words {
		if !strings.ContainsAny(word, "{}") {
			continue
		}
		if words[i] = "*"; kind != driver.Wildcard || word[0] != '{' || strings.IndexByte(word, '}') != len(word)-1 {
			d.fail(at, "no binding matches %q: a parameter must be a whole word between dots, on a topic exchange", key)
		}
	}
	return strings.Join(words, ".")
}

// topicName returns a name that a topic may have, which is the given one if it can be.
func topicName(name string) string {
	name = strings.Trim(regexp.MustCompile(`[^A-Za-z0-9._-]+`).ReplaceAllString(name, "."), ".")
	if name == "" || strings.HasPrefix(name, "amq.") || strings.HasPrefix(name, "millrace.") {
		name = "external." + cmp.Or(name, "topic")
	}
	return name[:min(len(name), 100)]
}
