package driver

import (
	"slices"
	"strings"
)

// Kind is the way in which a topic picks the queues for a message. The values are
// stored, so they never change.
type Kind string

// The kinds of topic.
const (
	// Fanout reaches every subscription.
	Fanout Kind = ""
	// Direct reaches those that are bound to the message's routing key.
	Direct Kind = "direct"
	// Wildcard reaches those with a binding that matches the routing key's words.
	Wildcard Kind = "topic"
	// WorkQueue is one queue, with no exchange before it.
	WorkQueue Kind = "queue"
)

// Routed reports whether subscriptions pick messages by their routing key.
func (k Kind) Routed() bool { return k == Direct || k == Wildcard }

// HeaderRoute has a message's routing key on a topic that is routed. A broker's own
// record of the key does not last through a retry.
const HeaderRoute = "millrace-routing-key"

// Topic is what a transport needs to know of a topic. With only a name it is a
// durable fanout. It is stored as JSON, so fields are only ever added.
type Topic struct {
	Name     string   `json:"name"`
	Kind     Kind     `json:"kind,omitempty"`
	Exchange Exchange `json:"exchange,omitzero"`
	// Queue is that of a [WorkQueue].
	Queue Queue `json:"queue,omitzero"`
	// Packed lets a broker's client send many events as one message.
	Packed bool `json:"packed,omitempty"`
}

// Exchange says how a topic's exchange differs from the usual one.
type Exchange struct {
	// Name takes the place of the topic's.
	Name string `json:"name,omitempty"`
	// Existing uses the exchange without declaring it.
	Existing bool `json:"existing,omitempty"`
	// Transient declares it as not durable, as its other users do.
	Transient bool `json:"transient,omitempty"`
	// Arguments are strings, booleans and integers, as in "alternate-exchange": "spare".
	Arguments map[string]any `json:"arguments,omitempty"`
}

// Queue says how a subscription's queue differs from the usual one.
type Queue struct {
	// Name takes the place of topic.subscription.
	Name string `json:"name,omitempty"`
	// Existing uses the queue without declaring or binding it.
	Existing bool `json:"existing,omitempty"`
	// Classic declares a durable classic queue, with no arguments but those given here.
	Classic bool `json:"classic,omitempty"`
	// Arguments are strings, booleans and integers, as in "x-max-length": 1000.
	Arguments map[string]any `json:"arguments,omitempty"`
}

// Layout is a subscription's place on a broker. It is stored as JSON, so fields are
// only ever added.
type Layout struct {
	Topic Topic `json:"topic"`
	Queue Queue `json:"queue,omitzero"`
	// Bindings are the routing keys or patterns, on a topic that is routed.
	Bindings []string `json:"bindings,omitempty"`
	// Retired are bindings that the subscription once had, and that are to be removed.
	Retired []string `json:"retired,omitempty"`
	// Broadcast gives each process a queue of its own, which ends with it.
	Broadcast bool `json:"broadcast,omitempty"`
	// Prefetch, if set, takes the place of [Prefetch], and is no larger.
	Prefetch int `json:"prefetch,omitempty"`
}

// Routes reports whether a message with a routing key belongs in the queue. For
// one that is Existing, whose bindings only its owner knows, any does.
func (l Layout) Routes(key string) bool {
	if l.Queue.Existing {
		return true
	}
	switch l.Topic.Kind {
	case Direct:
		return slices.Contains(l.Bindings, key)
	case Wildcard:
		return slices.ContainsFunc(l.Bindings, func(pattern string) bool { return matches(words(pattern), words(key)) })
	default:
		return true
	}
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// matches follows AMQP: * stands for one word, and # for any number. Only the last #
// is ever gone back to, which keeps the time within the product of the lengths.
func matches(pattern, key []string) bool {
	p, hash, resume := 0, -1, 0
	for k := 0; k < len(key); {
		switch {
		case p < len(pattern) && pattern[p] == "#":
			hash, resume = p, k
			p++
		case p < len(pattern) && (pattern[p] == "*" || pattern[p] == key[k]):
			p, k = p+1, k+1
		case hash >= 0:
			resume++
			p, k = hash+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word string) bool { return word != "#" })
}
