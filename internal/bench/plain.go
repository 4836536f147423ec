package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/envelope"
)

// wiring is a program on plain amqp091-go. Its publishers share one confirmed channel and
// never wait for one another, and each queue is read by one loop on its own connection.
type wiring struct {
	// kind is the exchange's, or empty for the default exchange.
	kind string
	// key is the routing key, and binding what the queues are bound with.
	key, binding string
	// queues are quorum queues. The empty name stands for an exclusive one.
	queues   []string
	prefetch int // 512 if zero
	// ackEvery is how many messages one acknowledgement covers.
	ackEvery uint64
	// dress, if set, gives a message more than its body.
	dress func(*amqp.Publishing)
}

// described sets the properties that let a consumer tell what a message is, and whether it has had it.
func described(p *amqp.Publishing) {
	p.ContentType, p.Type, p.MessageId, p.Timestamp = "application/json", sale{}.EventType(), envelope.NewID(), time.Now()
}

// asMillrace adds the headers of Millrace's wire format.
func asMillrace(p *amqp.Publishing) {
	described(p)
	p.Headers = amqp.Table{
		"_watermill_message_uuid": p.MessageId, "cloudEvents_specversion": "1.0", envelope.ID: p.MessageId,
		envelope.Source: "/sales", envelope.Type: p.Type, envelope.Time: p.Timestamp.UTC().Format(time.RFC3339Nano),
	}
}

func (t *trial) channel(url string) (*amqp.Channel, error) {
	conn, err := t.dial(url)
	if err != nil {
		return nil, err
	}
	return conn.Channel()
}

func (w wiring) exchange() string {
	if w.kind == "" {
		return ""
	}
	return "sales"
}

func (w wiring) run(ctx context.Context, t *trial) error {
	url, err := t.vhost(ctx)
	if err != nil {
		return err
	}
	send, err := w.publisher(t, url)
	handled := newTally(t.events, len(w.queues))
	for i := 0; i < len(w.queues) && err == nil; i++ {
		var deliveries <-chan amqp.Delivery
		if _, deliveries, err = w.consume(t, url, w.queues[i]); err == nil {
			go w.handle(deliveries, t.events, handled) // ends with its connection
		}
	}
	if err != nil {
		return err
	}
	return t.flow(ctx, publishers, handled, send)
}

func (w wiring) publisher(t *trial, url string) (send func(context.Context, int) error, err error) {
	out, err := t.channel(url)
	if err == nil {
		err = out.Confirm(false)
	}
	if err == nil && w.kind != "" {
		err = out.ExchangeDeclare(w.exchange(), w.kind, true, false, false, false, nil)
	}
	return func(ctx context.Context, n int) (err error) {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent}
		if message.Body, err = json.Marshal(newSale(n, n)); err != nil {
			return err
		}
		if w.dress != nil {
			w.dress(&message)
		}
		confirm, err := out.PublishWithDeferredConfirmWithContext(ctx, w.exchange(), w.key, false, false, message)
		if err == nil && !confirm.Wait() {
			err = errors.New("the broker refused a message")
		}
		return err
	}, err
}

func (w wiring) declare(in *amqp.Channel, name string) (queue amqp.Queue, err error) {
	if name == "" {
		queue, err = in.QueueDeclare("", false, false, true, false, nil)
	} else {
		queue, err = in.QueueDeclare(name, true, false, false, false, quorum())
	}
	if err == nil && w.kind != "" {
		err = in.QueueBind(queue.Name, w.binding, w.exchange(), false, nil)
	}
	return queue, err
}

func (w wiring) consume(t *trial, url, name string) (queue amqp.Queue, deliveries <-chan amqp.Delivery, err error) {
	in, err := t.channel(url)
	if err == nil {
		queue, err = w.declare(in, name)
	}
	if err == nil {
		err = in.Qos(cmp.Or(w.prefetch, 512), 0, false)
	}
	if err == nil {
		deliveries, err = in.Consume(queue.Name, "", false, false, false, false, nil)
	}
	return queue, deliveries, err
}

// handle deals with a number of deliveries. A failure shows in the tally.
func (w wiring) handle(deliveries <-chan amqp.Delivery, count int, handled *tally) {
	for d := range deliveries {
		last := d.DeliveryTag == uint64(count)
		if handled.decode(d.Body) != nil || (last || d.DeliveryTag%w.ackEvery == 0) && d.Ack(w.ackEvery > 1) != nil || last {
			return
		}
	}
}
