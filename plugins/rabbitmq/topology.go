package rabbitmq

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/shelving"
)

// The arguments and names in this file exist on users' brokers, which refuse a
// queue that is declared differently. They never change.
const (
	// deliveryLimit replaces the default of 20, past which a quorum queue drops a
	// message; every lost connection counts. On 3.10, -1 does not mean no limit, and
	// without a limit a returned message goes to the back of the queue.
	deliveryLimit = 1_000_000

	// dueExchange routes a message whose delay is over to its queue.
	dueExchange = "millrace.due"
	// orphans takes those whose queue is gone, which would else block all delays.
	orphans = "millrace.orphans"
)

// NewConfig returns watermill-amqp's configuration for Millrace's topology and wire
// format, for use with [NewPublisher] and [NewSubscriber]. A subscriber reads topic
// T from the quorum queue T.subscription, in competition with its replicas.
func NewConfig(url, subscription string) wmamqp.Config {
	config := wmamqp.NewDurablePubSubConfig(url, func(topic string) string {
		return driver.Subscription{Topic: topic, Name: subscription}.Queue()
	})
	config.Marshaler = Marshaler{}
	config.Queue.Arguments = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": deliveryLimit}
	config.Publish.ConfirmDelivery, config.Publish.Mandatory = true, true
	config.Consume.Qos.PrefetchCount = driver.Prefetch
	return config
}

// declareQueue declares a quorum queue of Millrace's own, and binds it to a fanout
// exchange unless that is empty.
func declareQueue(ch *amqp.Channel, queue, exchange string, arguments amqp.Table) error {
	err := declareShaped(ch, queue, driver.Queue{Arguments: arguments})
	if err == nil && exchange != "" {
		err = bind(ch, queue, driver.Layout{Topic: driver.Topic{Name: exchange}})
	}
	return err
}

func declareShaped(ch *amqp.Channel, name string, queue driver.Queue) error {
	if queue.Existing {
		_, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return explain(err, "queue", name)
	}
	config := NewConfig("", "")
	if queue.Classic {
		clear(config.Queue.Arguments)
	}
	maps.Copy(config.Queue.Arguments, table(queue.Arguments))
	return explain(config.TopologyBuilder.BuildTopology(ch, wmamqp.BuildTopologyParams{QueueName: name}, config, watermill.NopLogger{}), "queue", name)
}

// exchangeOf returns the exchange that a topic's messages are sent to.
func exchangeOf(topic driver.Topic) string {
	if topic.Kind == driver.WorkQueue {
		return ""
	}
	return cmp.Or(topic.Exchange.Name, topic.Name)
}

func declareTopic(ch *amqp.Channel, topic driver.Topic) error {
	config, name := NewConfig("", ""), exchangeOf(topic)
	config.Exchange.Type = cmp.Or(string(topic.Kind), amqp.ExchangeFanout)
	config.Exchange.Durable, config.Exchange.Arguments = !topic.Exchange.Transient, table(topic.Exchange.Arguments)
	switch {
	case topic.Kind == driver.WorkQueue:
		return declareShaped(ch, topic.Queue.Name, topic.Queue)
	case topic.Exchange.Existing:
		return explain(ch.ExchangeDeclarePassive(name, config.Exchange.Type, true, false, false, false, nil), "exchange", name)
	default:
		return explain(config.TopologyBuilder.ExchangeDeclare(ch, name, config), "exchange", name)
	}
}

// table undoes what JSON does to an integer in a stored layout.
func table(arguments map[string]any) amqp.Table {
	converted := amqp.Table{}
	for name, value := range arguments {
		switch number := value.(type) {
		case float64:
			value = int64(number)
		case int:
			value = int64(number)
		}
		converted[name] = value
	}
	return converted
}

// explain adds to the broker's refusal of a declaration what can be done about it.
func explain(err error, what, name string) error {
	switch {
	case hasCode(err, amqp.NotFound):
		return fmt.Errorf("%s %s: %w, or cannot be reached: %w", what, name, driver.ErrMissing, err)
	case hasCode(err, amqp.PreconditionFailed):
		return fmt.Errorf("%w; drain and delete it, choose another name, or, if others own it, describe the %s as Existing", err, what)
	case hasCode(err, amqp.AccessRefused):
		return fmt.Errorf("%w; grant the permission, or describe the %s as Existing in an app with a store", err, what)
	}
	return err
}

// bind declares a topic's exchange, and gives a queue its bindings and no former ones.
func bind(ch *amqp.Channel, queue string, layout driver.Layout) error {
	err, keys := declareTopic(ch, layout.Topic), bindingKeys(layout)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = ch.QueueBind(queue, keys[i], exchangeOf(layout.Topic), false, nil)
	}
	for i := 0; i < len(layout.Retired) && err == nil; i++ {
		err = ch.QueueUnbind(queue, layout.Retired[i], exchangeOf(layout.Topic), nil)
	}
	return err
}

func bindingKeys(layout driver.Layout) []string {
	if len(layout.Bindings) == 0 {
		return []string{""}
	}
	return layout.Bindings
}

func suspectsQueue(sub driver.Subscription) string { return sub.Queue() + ".suspects" }

// isSingle reports whether a subscription's queue has a single active consumer. The
// store's lock does that job alone on one whose arguments are not Millrace's to choose.
func isSingle(sub driver.Subscription) bool {
	queue := sub.Shape().Queue
	return sub.Ordered && (sub.Part.Of > 1 || !queue.Existing && !queue.Classic)
}

// queueOf returns the settings of a subscription's or a partition's queue.
func queueOf(sub driver.Subscription) (queue driver.Queue) {
	if sub.Part.Of <= 1 {
		queue = sub.Shape().Queue
	}
	if isSingle(sub) {
		queue.Arguments = table(queue.Arguments)
		queue.Arguments[amqp.SingleActiveConsumerArg] = true
	}
	return queue
}

func declareSubscription(ch *amqp.Channel, sub driver.Subscription) error {
	layout := sub.Shape()
	if sub.Part.Of > 1 {
		layout = driver.Layout{}
	}
	if shelving.Keeps(sub) {
		return declareShaped(ch, sub.Queue(), layout.Queue)
	}
	if err := declareQueue(ch, sub.PoisonQueue(), "", nil); err != nil || layout.Broadcast {
		return err
	}
	if sub.CountDeaths && !sub.Ordered {
		if err := declareQueue(ch, suspectsQueue(sub), "", nil); err != nil {
			return err
		}
	}
	err := declareShaped(ch, sub.Queue(), queueOf(sub))
	if err == nil && sub.Part.Of <= 1 && !layout.Queue.Existing && layout.Topic.Kind != driver.WorkQueue {
		err = bind(ch, sub.Queue(), layout)
	}
	if err != nil || sub.Ordered {
		return err
	}
	return bindDue(ch, sub)
}

// bindDue lets delayed messages reach a subscription.
func bindDue(ch *amqp.Channel, sub driver.Subscription) error {
	if err := declareQueue(ch, orphans, orphans, nil); err != nil {
		return err
	}
	err := ch.ExchangeDeclare(dueExchange, amqp.ExchangeDirect, true, false, false, false, amqp.Table{"alternate-exchange": orphans})
	if err != nil {
		return err
	}
	return ch.QueueBind(sub.Queue(), sub.Queue(), dueExchange, false, nil)
}

// delayStep rounds a delay up to the next of 100, 150, 200, 300, 500 and 700 ms,
// times a power of ten, so that few queues serve all delays. The last is 810 days.
func delayStep(delay time.Duration) (step time.Duration) {
	for scale := time.Millisecond; scale <= 1e8*time.Millisecond; scale *= 10 {
		for _, n := range [...]time.Duration{100, 150, 200, 300, 500, 700} {
			if step = n * scale; step >= delay {
				return step
			}
		}
	}
	return step
}

// delayName names both the exchange and the queue of a step.
func delayName(step time.Duration) string {
	return fmt.Sprintf("millrace.delay.%dms", step.Milliseconds())
}

func declareDelay(ch *amqp.Channel, step time.Duration) error {
	return declareQueue(ch, delayName(step), delayName(step), amqp.Table{
		amqp.QueueMessageTTLArg:  step.Milliseconds(),
		amqp.QueueOverflowArg:    amqp.QueueOverflowRejectPublish,
		"x-dead-letter-exchange": dueExchange,
		"x-dead-letter-strategy": "at-least-once",
	})
}
