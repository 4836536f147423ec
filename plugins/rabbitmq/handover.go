package rabbitmq

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// AMQP cannot move a binding, and two steps would either lose messages or double them. So the
// topic first reaches the old queue through an exchange whose alternate leads to the new one.
// Removing that exchange's one binding is then the switch. Wherever two paths lead to one
// queue, the broker puts a message there once.

// routingGrace is for a message that is being routed while the bindings change.
const routingGrace = 250 * time.Millisecond

// points names the exchange that leads to a queue during a hand-over.
func points(sub driver.Subscription) string { return "millrace.rename." + sub.Queue() }

func (t *transport) Divert(ctx context.Context, from, to driver.Subscription) error {
	layout, behind := from.Shape(), to
	behind.Layout = &driver.Layout{Topic: driver.Topic{Name: points(to)}, Queue: layout.Queue}
	keys, topic := bindingKeys(layout), exchangeOf(layout.Topic)
	return t.link.withChannel(ctx, func(ch *amqp.Channel) error {
		err := declareSubscription(ch, from)
		if err == nil {
			err = declareSubscription(ch, behind)
		}
		if err == nil {
			exchange := driver.Exchange{Arguments: map[string]any{"alternate-exchange": points(to)}}
			err = bind(ch, from.Queue(), driver.Layout{Topic: driver.Topic{Name: points(from), Exchange: exchange}})
		}
		for i := 0; i < len(keys) && err == nil; i++ {
			err = ch.ExchangeBind(points(from), keys[i], topic, false, nil)
		}
		for i := 0; i < len(keys) && err == nil; i++ {
			err = ch.QueueUnbind(from.Queue(), keys[i], topic, nil)
		}
		return err
	})
}

func (t *transport) HandOver(ctx context.Context, from, to driver.Subscription, formerly []string) error {
	for _, step := range []func(*amqp.Channel) error{
		func(ch *amqp.Channel) error { return ch.QueueUnbind(from.Queue(), "", points(from), nil) },
		func(ch *amqp.Channel) error {
			err := declareSubscription(ch, to)
			for i := 0; i < len(formerly) && !to.Ordered && err == nil; i++ {
				if err = ch.QueueBind(to.Queue(), formerly[i], dueExchange, false, nil); err == nil {
					err = ch.QueueUnbind(from.Queue(), formerly[i], dueExchange, nil)
				}
			}
			return err
		},
		func(ch *amqp.Channel) error {
			if err := ch.ExchangeDelete(points(from), false, false); err != nil {
				return err
			}
			return ch.ExchangeDelete(points(to), false, false)
		},
	} {
		again.Sleep(ctx, routingGrace, nil)
		if err := t.link.withChannel(ctx, step); err != nil {
			return err
		}
	}
	return nil
}
