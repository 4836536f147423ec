package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/ThreeDotsLabs/watermill"
	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
)

// tuning is how a stock Watermill program is set up. All have confirms and quorum queues.
type tuning struct {
	channels, prefetch int // zero for the preset's
	subscribers        int // of each queue
}

func preset() tuning { return tuning{subscribers: 1} }

func tuned(subscribers int) tuning {
	return tuning{channels: publishers, prefetch: max(256/subscribers, 16), subscribers: subscribers}
}

func quorum() amqp.Table { return amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum} }

// start runs the two subscriptions until the trial ends, and returns a publisher.
func (w tuning) start(ctx context.Context, t *trial, handle func(subscription string, msg *message.Message) error) (message.Publisher, error) {
	url, err := t.vhost(ctx)
	if err != nil {
		return nil, err
	}
	config := func(subscription string) wmamqp.Config {
		c := wmamqp.NewDurablePubSubConfig(url, wmamqp.GenerateQueueNameTopicNameWithSuffix(subscription))
		c.Publish.ConfirmDelivery, c.Publish.ChannelPoolSize, c.Queue.Arguments = true, w.channels, quorum()
		c.Consume.Qos.PrefetchCount = max(c.Consume.Qos.PrefetchCount, w.prefetch)
		return c
	}
	publisher, err := wmamqp.NewPublisher(config(""), watermill.NopLogger{})
	if err != nil {
		return nil, err
	}
	t.cleanup(publisher.Close)
	router := message.NewDefaultRouter(nil)
	for _, name := range subscriptions() {
		subscriber, err := wmamqp.NewSubscriber(config(name), watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		t.cleanup(subscriber.Close)
		for range w.subscribers {
			router.AddConsumerHandler(watermill.NewUUID(), "sales", subscriber, func(msg *message.Message) error { return handle(name, msg) })
		}
	}
	return publisher, t.runRouter(ctx, router)
}

// runnable is a Watermill router, or a forwarder.
type runnable interface {
	Run(context.Context) error
	Running() chan struct{}
	Close() error
}

func (t *trial) runRouter(ctx context.Context, router runnable) error {
	ended := make(chan error, 1)
	go func() { ended <- router.Run(ctx) }()
	select {
	case <-router.Running():
		t.cleanup(func() error { return errors.Join(router.Close(), <-ended) })
		return nil
	case err := <-ended:
		return err
	}
}

// publishSales sends sales in one call.
func publishSales(publisher message.Publisher, sales ...sale) error {
	messages := make([]*message.Message, len(sales))
	for i, s := range sales {
		body, err := json.Marshal(s)
		if err != nil {
			return err
		}
		messages[i] = message.NewMessage(watermill.NewUUID(), body)
	}
	return publisher.Publish("sales", messages...)
}
