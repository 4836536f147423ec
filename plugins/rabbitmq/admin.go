package rabbitmq

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/shelving"
)

var _ driver.Admin = (*transport)(nil)

func (t *transport) Inspect(ctx context.Context, sub driver.Subscription) (state driver.QueueState, err error) {
	queue, exists, err := t.lookUp(ctx, sub.Queue())
	if !exists {
		return state, err
	}
	_, storeless, err := t.lookUp(ctx, suspectsQueue(sub))
	return driver.QueueState{Exists: true, Waiting: int64(queue.Messages), Consumers: queue.Consumers, Storeless: storeless}, err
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

func (t *transport) Erase(ctx context.Context, sub driver.Subscription) error {
	if shelving.Keeps(sub) {
		return nil
	}
	return t.link.withChannel(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(sub.PoisonQueue(), false, false, false)
		if err == nil {
			_, err = ch.QueueDelete(suspectsQueue(sub), false, false, false)
		}
		return err
	})
}

// Compare declares only what exists, which the broker either ignores or refuses. AMQP has no
// way to read bindings.
func (t *transport) Compare(ctx context.Context, sub driver.Subscription) (differences []string, err error) {
	var checks []func(ch *amqp.Channel, existing bool) error
	queue := func(name string, shape driver.Queue) {
		checks = append(checks, func(ch *amqp.Channel, existing bool) error {
			if existing {
				return declareShaped(ch, name, driver.Queue{Existing: true})
			}
			return declareShaped(ch, name, shape)
		})
	}
	layout, whole := sub.Shape(), sub.Part.Of <= 1
	if !layout.Broadcast {
		queue(sub.Queue(), queueOf(sub))
	}
	if whole && !shelving.Keeps(sub) {
		queue(sub.PoisonQueue(), driver.Queue{})
	}
	if whole && !layout.Queue.Existing && layout.Topic.Kind != driver.WorkQueue {
		checks = append(checks, func(ch *amqp.Channel, existing bool) error {
			topic := layout.Topic
			topic.Exchange.Existing = topic.Exchange.Existing || existing
			return declareTopic(ch, topic)
		})
	}
	for _, check := range checks {
		switch err := t.link.withChannel(ctx, func(ch *amqp.Channel) error {
			if err := check(ch, true); err != nil {
				return err
			}
			return check(ch, false)
		}); {
		case hasCode(err, amqp.NotFound), hasCode(err, amqp.PreconditionFailed):
			refusal, _ := errors.AsType[*amqp.Error](err)
			differences = append(differences, refusal.Reason)
		case err != nil:
			return nil, err
		}
	}
	return differences, nil
}
