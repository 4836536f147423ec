package rabbitmq

import (
	"context"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
)

// DeclareTopic also declares this process's subscriptions to the topic's exchange, so that
// they miss nothing that it sends to a broker which has come back empty.
func (t *transport) DeclareTopic(ctx context.Context, topic driver.Topic) error {
	var subs []driver.Subscription
	t.mu.Lock()
	for _, q := range t.queues {
		if sub := q.declared.Load(); sub != nil && (sub.Topic == topic.Name || topic.Kind != driver.WorkQueue && exchangeOf(sub.Shape().Topic) == exchangeOf(topic)) {
			subs = append(subs, *sub)
		}
	}
	t.mu.Unlock()
	t.topics.Store(topic.Name, topic)
	err := t.link.withChannel(ctx, func(ch *amqp.Channel) error { return declareTopic(ch, topic) })
	for i := 0; i < len(subs) && err == nil; i++ {
		err = t.Declare(ctx, subs[i])
	}
	return err
}

func (t *transport) topic(name string) driver.Topic {
	if declared, ok := t.topics.Load(name); ok {
		return declared.(driver.Topic)
	}
	return driver.Topic{Name: name}
}

func (t *transport) Publish(ctx context.Context, messages ...driver.Message) (int, error) {
	if len(messages) == 0 {
		return 0, nil
	}
	if !slices.ContainsFunc(messages, func(m driver.Message) bool { return m.Topic != messages[0].Topic }) {
		return t.publishTo(ctx, t.topic(messages[0].Topic), messages)
	}
	byTopic := map[string][]driver.Message{}
	for _, m := range messages {
		byTopic[m.Topic] = append(byTopic[m.Topic], m)
	}
	var mu sync.Mutex
	var unroutable int
	var unsent []driver.Message
	var topics errgroup.Group
	for name, batch := range byTopic {
		topics.Go(func() error {
			n, err := t.publishTo(ctx, t.topic(name), batch)
			mu.Lock()
			defer mu.Unlock()
			if unroutable += n; err != nil {
				unsent = append(unsent, driver.Unsent(err, batch)...)
			}
			return err
		})
	}
	if err := topics.Wait(); err != nil {
		return unroutable, &driver.UnsentError{Messages: unsent, Err: err}
	}
	return unroutable, nil
}

func (t *transport) publishTo(ctx context.Context, topic driver.Topic, messages []driver.Message) (unroutable int, err error) {
	if topic.Kind == driver.WorkQueue { // whose jobs no history brings back, so none may go unrouted
		return 0, narrow(t.deliver(ctx, "", topic.Queue.Name, func(ch *amqp.Channel) error { return declareTopic(ch, topic) }, messages), messages)
	}
	if topic.Packed {
		unroutable, err = t.packer(topic).publish(ctx, messages)
	} else {
		batch := make([]outgoing, len(messages))
		for i, m := range messages {
			if batch[i] = (outgoing{shortString(m.Key), encode(m)}); topic.Kind.Routed() {
				batch[i].key = shortString(m.Headers[driver.HeaderRoute])
				delete(batch[i].Headers, driver.HeaderRoute)
			}
		}
		unroutable, err = t.toExchange(ctx, topic, batch)
		err = narrow(err, messages)
	}
	if err != nil {
		return 0, fmt.Errorf("exchange %s: %w", exchangeOf(topic), err)
	}
	return unroutable, nil
}

func (t *transport) toExchange(ctx context.Context, topic driver.Topic, batch []outgoing) (returned int, err error) {
	name := topic.Name
	return t.sender.publish(ctx, exchangeOf(topic), func(ctx context.Context) error { return t.DeclareTopic(ctx, t.topic(name)) }, batch)
}

func (t *transport) packer(topic driver.Topic) *packer {
	p, ok := t.packers.Load(topic.Name)
	if link := t.sender.link; !ok {
		send := func(batch []outgoing) (int, error) { return t.toExchange(link.life, topic, batch) }
		p, _ = t.packers.LoadOrStore(topic.Name, newPacker(send))
	}
	return p.(*packer)
}
