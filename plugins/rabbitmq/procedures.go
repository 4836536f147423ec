package rabbitmq

import (
	"context"
	"math"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
)

var _ driver.Calls = (*transport)(nil)

// DeclareProcedure takes a queue that exists as it is: requests are not durable, so
// nothing depends on its kind.
func (t *transport) DeclareProcedure(ctx context.Context, procedure string) error {
	declare := func(queue driver.Queue) error {
		return t.link.withChannel(ctx, func(ch *amqp.Channel) error { return declareShaped(ch, procedure, queue) })
	}
	if err := declare(driver.Queue{Existing: true}); !hasCode(err, amqp.NotFound) {
		return err
	}
	return declare(driver.Queue{Classic: true})
}

func (t *transport) Call(ctx context.Context, procedure string, request driver.Message) (driver.Message, bool, error) {
	p := encodeCall(request)
	if deadline, ok := ctx.Deadline(); ok {
		p.Expiration = strconv.FormatInt(min(max(time.Until(deadline).Milliseconds()+1, 1), math.MaxInt32), 10)
	}
	reply, err := t.caller.call(ctx, procedure, p)
	if reply == nil {
		return driver.Message{}, err != nil, err
	}
	return decodeCall(*reply), true, nil
}

func (t *transport) Answer(ctx context.Context, procedure string, limit int, answer func(driver.Message) driver.Message) error {
	if err := t.DeclareProcedure(ctx, procedure); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	return consumer{
		queue: procedure, prefetch: limit, connected: func() {},
		deliver: func(d amqp.Delivery, acks *acker) error {
			running.Go(func() {
				defer acks.ack(d.DeliveryTag)
				if reply := encodeCall(answer(decodeCall(d))); d.ReplyTo != "" {
					reply.CorrelationId = d.CorrelationId
					t.reply(ctx, outgoing{d.ReplyTo, reply})
				}
			})
			return nil
		},
		// The requests that were on their way are answered too.
		leaving: func(flush func()) {
			flush()
			running.Wait()
			if t.caller.line.Load().isLive() {
				t.reply(ctx, outgoing{}) // which reaches no queue, and is taken once the last reply is written
			}
		},
	}.run(ctx, t.link)
}

// reply is sent once. If it is lost, the caller's deadline tells it so.
func (t *transport) reply(ctx context.Context, m outgoing) {
	l := t.caller.line.Load()
	if l.isLive() {
		select {
		case l.outbox <- m:
			return
		default:
		}
	}
	lingering, cancel := again.Linger(ctx, closeTimeout)
	defer cancel()
	l, err := t.caller.open(lingering)
	if err == nil {
		err = l.send(lingering, m)
	}
	if err != nil {
		t.link.log.WarnContext(ctx, "cannot send a reply", "error", err)
	}
}

// encodeCall has nothing but a body and headers, as other languages' clients expect.
func encodeCall(m driver.Message) amqp.Publishing {
	p := amqp.Publishing{Headers: make(amqp.Table, len(m.Headers)), ContentType: m.Headers[envelope.ContentType], Body: m.Body}
	for name, value := range m.Headers {
		if name != envelope.ContentType {
			p.Headers[name] = value
		}
	}
	return p
}

func decodeCall(d amqp.Delivery) driver.Message {
	m := driver.Message{ID: render(d.MessageId), Body: d.Body, Headers: make(map[string]string, len(d.Headers)+2)}
	for name, value := range d.Headers {
		m.Headers[name] = render(value)
	}
	if d.ContentType != "" {
		m.Headers[envelope.ContentType] = d.ContentType
	}
	if d.ContentEncoding != "" {
		m.Headers[envelope.ContentEncoding] = d.ContentEncoding
	}
	return m
}
