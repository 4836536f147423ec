package driver

import (
	"context"
	"fmt"
	"time"
)

// Prefetch is the most deliveries that a consumer holds unacknowledged.
const Prefetch = 512

// Subscription is a durable, named interest in a topic.
type Subscription struct {
	Topic string
	Name  string
	// Ordered subscriptions have one active consumer at a time.
	Ordered bool
	// Part, if set, stands for one partition's queue. On a [Broker] that queue is not
	// bound to the topic, and gets its messages from [Transport.Requeue]. Otherwise it
	// gets every event of the topic, whatever its key.
	Part Part
	// CountDeaths asks the transport to fill in [Delivery.Deaths], because the
	// app has no store to count them in.
	CountDeaths bool
	// Layout is nil for the usual queue on the usual fanout. Nobody changes it in place.
	Layout *Layout
}

// Shape returns the subscription's layout, which may be the usual one.
func (s Subscription) Shape() Layout {
	if s.Layout == nil {
		return Layout{Topic: Topic{Name: s.Topic}}
	}
	return *s.Layout
}

// HasHistory reports whether a broker gives the subscription's queue every event of its
// topic, in order, and drops none. Only then does a gap mean that some were lost.
func (s Subscription) HasHistory() bool {
	l := s.Layout
	return l == nil || l.Topic.Kind == Fanout && !l.Broadcast && !l.Queue.Existing && len(l.Queue.Arguments) == 0
}

// Queue is the name of the subscription or its partition, across the system.
func (s Subscription) Queue() string {
	if s.Part.Of > 1 {
		return fmt.Sprintf("%s.%dof%d", s.Whole().Queue(), s.Part.Index+1, s.Part.Of)
	}
	if s.Layout != nil && s.Layout.Queue.Name != "" {
		return s.Layout.Queue.Name
	}
	return s.Topic + "." + s.Name
}

// Whole returns the subscription that a partition belongs to.
func (s Subscription) Whole() Subscription {
	s.Part = Part{}
	return s
}

// Split returns the subscription's n partitions, or itself if n is less than 2.
func (s Subscription) Split(n int) []Subscription {
	if n < 2 {
		return []Subscription{s}
	}
	parts := make([]Subscription, n)
	for i := range parts {
		s.Part = Part{Index: i, Of: n}
		parts[i] = s
	}
	return parts
}

// PoisonQueue names the place for the messages that failed for good. Partitions
// share it.
func (s Subscription) PoisonQueue() string { return s.Whole().Queue() + ".poison" }

// Delivery is a message on its way to a handler. Until it is acknowledged, it
// comes again after the end of [Transport.Consume].
type Delivery struct {
	Message Message
	// Redelivered is true if an earlier consumer may have started on the message.
	Redelivered bool
	// Follows is true if the event came in one message with the one before it.
	Follows bool
	// Deaths is how many consumers died with only this message in hand.
	Deaths int
	// Ack takes the message off the queue. It does not block, and does nothing
	// once Consume has returned.
	Ack func()
}

// Receiver is the consuming side of [Transport.Consume]. Neither method blocks.
type Receiver interface {
	// Connected is called once, when deliveries can flow.
	Connected()
	// Receive is called for each message. The topic's events come in order, from
	// one goroutine; requeued messages may come from another.
	Receive(Delivery)
}

// Inbound is a [Receiver] for a loop. It must have room for a whole [Prefetch].
type Inbound chan Delivery

// Connected implements [Receiver].
func (Inbound) Connected() {}

// Receive implements [Receiver].
func (in Inbound) Receive(d Delivery) { in <- d }

// Depth counts the messages of a subscription that a transport holds.
type Depth struct {
	// Waiting may leave out the deliveries that a consumer has in hand, and count the
	// events of one message as one.
	Waiting  int64
	Poisoned int64
}

// Transport carries events to subscriptions. One that is not a [Broker] takes
// them from the store's log by itself.
type Transport interface {
	// System names the kind of transport, as OpenTelemetry's messaging.system does.
	System() string

	// Declare makes a subscription exist: it gets every event from now on.
	Declare(ctx context.Context, sub Subscription) error

	// Remove deletes a subscription's queue with its messages, but not its poison queue.
	Remove(ctx context.Context, sub Subscription) error

	// Consume delivers at most [Prefetch] unacknowledged messages at a time. When
	// ctx ends, it records the acknowledgements made so far and returns nil; those
	// behind an unacknowledged event may be forgotten. When it cannot go on it returns
	// the cause, and may be called again.
	Consume(ctx context.Context, sub Subscription, to Receiver) error

	// Requeue durably sends messages to one subscription, no sooner than delay.
	Requeue(ctx context.Context, sub Subscription, delay time.Duration, messages ...Message) error

	// Poison durably adds a message to a subscription's poison queue.
	Poison(ctx context.Context, sub Subscription, m Message) error

	// Sift shows visit, in bounded pages, what the poison queue held at the call,
	// and removes the messages whose indexes visit returns. The rest stay as they
	// are. An error from visit ends the pass and removes nothing of that page.
	Sift(ctx context.Context, sub Subscription, visit func(page []Message) (remove []int, err error)) error

	Depth(ctx context.Context, sub Subscription) (Depth, error)
}

// Broker is a transport that events are sent to.
type Broker interface {
	Transport

	// DeclareTopic makes a topic exist, so that others can bind to it. Publish takes a
	// topic that this has not been called for to be the usual fanout. The error wraps
	// [ErrMissing] if an exchange or a queue that must exist does not.
	DeclareTopic(ctx context.Context, topic Topic) error

	// Publish sends messages, those of a topic in order, and returns once the
	// broker has made them durable. It counts those that reached no subscription.
	// After an error, any of them may have been sent. An [*UnsentError] narrows that down.
	Publish(ctx context.Context, messages ...Message) (unroutable int, err error)

	// Serve answers, one at a time, the requests that are sent to any of the addresses
	// while it runs. A nil answer is not sent. It ends as [Transport.Consume] does.
	Serve(ctx context.Context, addresses []string, answer func(ctx context.Context, request []byte) []byte) error

	// Ask sends a request to everyone who serves an address, and passes their answers
	// to take until it returns false or ctx ends. The error wraps [ErrUnavailable] if
	// nobody serves the address, or if the broker stops listening first.
	Ask(ctx context.Context, address string, request []byte, take func(answer []byte) (more bool)) error

	// Ping reports whether the broker can be reached.
	Ping(ctx context.Context) error
}
