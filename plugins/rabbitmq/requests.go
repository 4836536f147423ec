package rabbitmq

import (
	"cmp"
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/envelope"
)

const (
	// requestExchange routes requests for history, by address.
	requestExchange = "millrace.history"
	// replyQueue is RabbitMQ's way to answer a channel without declaring a queue.
	replyQueue = "amq.rabbitmq.reply-to"
)

func declareRequests(ch *amqp.Channel) error {
	return ch.ExchangeDeclare(requestExchange, amqp.ExchangeDirect, true, false, false, false, nil)
}

func (t *transport) Serve(ctx context.Context, addresses []string, answer func(context.Context, []byte) []byte) error {
	queue := *cmp.Or(t.unbound.Swap(nil), new(requestExchange+"."+envelope.NewID()))
	err := t.link.withChannel(ctx, func(ch *amqp.Channel) error {
		err := declareRequests(ch)
		if err == nil {
			// An asker waits only so long, so a request that is left over is of no use.
			_, err = ch.QueueDeclare(queue, false, true, true, false, amqp.Table{
				amqp.QueueTypeArg: amqp.QueueTypeClassic, amqp.QueueMessageTTLArg: answerTimeout.Milliseconds(),
			})
		}
		for i := 0; i < len(addresses) && err == nil; i++ {
			err = ch.QueueBind(queue, addresses[i], requestExchange, false, nil)
		}
		return err
	})
	if hasCode(err, amqp.AccessRefused) {
		t.unbound.Store(&queue)
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	return consumer{queue: queue, prefetch: 8, connected: func() {}, deliver: func(d amqp.Delivery, acks *acker) error {
		acks.ack(d.DeliveryTag)
		if d.ReplyTo == "" {
			return nil
		}
		if body := answer(ctx, d.Body); body != nil {
			// The asker tries again if this is lost.
			_, _ = t.sender.publish(ctx, "", func(context.Context) error { return nil }, []outgoing{{d.ReplyTo, amqp.Publishing{Body: body}}})
		}
		return nil
	}}.run(ctx, t.link)
}

func (t *transport) Ask(ctx context.Context, address string, request []byte, take func([]byte) bool) error {
	conn, err := t.sender.link.get(ctx)
	if err != nil {
		return err
	}
	if conn.blocked.Load() {
		return errBlocked
	}
	// The channel is given up before it could be taken for one that hangs.
	listening, stop := context.WithTimeout(ctx, answerTimeout-closeTimeout)
	defer stop()
	answers := make(chan []byte)
	ended := t.sender.link.detach(func() error {
		return t.sender.link.withChannel(listening, func(ch *amqp.Channel) error { return listen(listening, ch, address, request, answers) })
	})
	for {
		select {
		case answer := <-answers:
			if !take(answer) {
				return nil
			}
		case err := <-ended:
			return cmp.Or(ctx.Err(), classify(cmp.Or(err, listening.Err())))
		}
	}
}

// listen sends a request, and passes on its answers until ctx ends.
func listen(ctx context.Context, ch *amqp.Channel, address string, request []byte, answers chan<- []byte) error {
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	if err := declareRequests(ch); err != nil {
		return err
	}
	replies, err := ch.Consume(replyQueue, "", true, false, false, false, nil)
	if err == nil {
		err = ch.Publish(requestExchange, address, true, false, amqp.Publishing{ReplyTo: replyQueue, Body: request})
	}
	for err == nil {
		select {
		case reply, open := <-replies:
			if !open {
				return amqp.ErrClosed
			}
			select {
			case answers <- reply.Body:
			case <-ctx.Done():
			}
		case <-returns:
			err = fmt.Errorf("nobody serves %s", address)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
