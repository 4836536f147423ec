package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
)

var _ driver.Admin = (*transport)(nil)

func (t *transport) Inspect(ctx context.Context, sub driver.Subscription) (state driver.QueueState, err error) {
	queue, exists, err := t.lookUp(ctx, sub.Queue())
	if !exists {
		return state, err
	}
	_, storeless, err := t.lookUp(ctx, suspectsQueue(sub))
	return driver.QueueState{Exists: true, Consumers: queue.Consumers, Storeless: storeless}, err
}

// lookUp reports false for a queue that is missing.
func (t *transport) lookUp(ctx context.Context, name string) (amqp.Queue, bool, error) {
	found := make(chan amqp.Queue, 1)
	err := t.link.withChannel(ctx, func(ch *amqp.Channel) error {
		queue, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		found <- queue
		return err
	})
	switch {
	case err == nil:
		return <-found, true, nil
	case hasCode(err, amqp.NotFound):
		err = nil
	}
	return amqp.Queue{}, false, err
}
