package rabbitmq

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/failure"
)

// caller sends requests and replies, which wait for no confirm, and hears the replies
// to its requests on the same channel.
type caller struct {
	link *link
	// opening is held to replace line.
	opening chan struct{}
	line    atomic.Pointer[line]
	serial  atomic.Uint64
}

// line is a caller's channel. Once it has ended, so have its calls.
type line struct {
	outbox  chan outgoing
	ended   chan struct{}
	cause   error
	waiting sync.Map // by correlation id, the chan *amqp.Delivery that gets the reply, or nil for a return
}

func newCaller(l *link) *caller { return &caller{link: l, opening: make(chan struct{}, 1)} }

// call returns nil if there is no such queue.
func (c *caller) call(ctx context.Context, queue string, request amqp.Publishing) (*amqp.Delivery, error) {
	l, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	request.ReplyTo, request.CorrelationId = replyQueue, strconv.FormatUint(c.serial.Add(1), 10)
	replies := make(chan *amqp.Delivery, 1)
	l.waiting.Store(request.CorrelationId, replies)
	defer l.waiting.Delete(request.CorrelationId)
	if err := l.send(ctx, outgoing{queue, request}); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-l.ended:
		return nil, l.cause
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *line) send(ctx context.Context, m outgoing) error {
	select {
	case l.outbox <- m:
		return nil
	case <-l.ended:
		return l.cause
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *line) isLive() bool {
	if l == nil {
		return false
	}
	select {
	case <-l.ended:
		return false
	default:
		return true
	}
}

func (c *caller) open(ctx context.Context) (*line, error) {
	if l := c.line.Load(); l.isLive() {
		return l, ctx.Err()
	}
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l := c.line.Load(); l.isLive() {
		return l, nil
	}
	conn, err := c.link.get(ctx)
	if err != nil {
		return nil, err
	}
	if conn.blocked.Load() {
		return nil, errBlocked
	}
	l := &line{outbox: make(chan outgoing), ended: make(chan struct{})}
	started := c.link.detach(func() error {
		defer close(l.ended)
		l.cause = l.run(conn)
		return nil
	})
	if c.link.life.Err() != nil && errors.Is(<-started, errClosed) {
		return nil, errClosed
	}
	c.line.Store(l)
	return l, nil
}

var errBlocked = failure.Outage(errors.New("an alarm on RabbitMQ blocks requests"))

// run returns why the channel has closed. A write may block under an alarm, so the
// writes have a goroutine of their own, and no caller is held past its deadline.
func (l *line) run(conn *connection) error {
	var channel *amqp.Channel
	var replies <-chan amqp.Delivery
	closes, returns := make(chan *amqp.Error, 1), make(chan amqp.Return, maxUnconfirmed)
	err := conn.bounded(func() (err error) {
		if channel, err = conn.Channel(); err == nil {
			channel.NotifyClose(closes)
			channel.NotifyReturn(returns)
			replies, err = channel.Consume(replyQueue, "", true, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	stop := make(chan struct{})
	var writer sync.WaitGroup
	defer writer.Wait()
	defer close(stop)
	writer.Go(func() {
		for {
			select {
			case m := <-l.outbox:
				_ = channel.Publish("", m.key, m.ReplyTo != "", false, m.Publishing) // an error ends the replies too
			case <-stop:
				return
			}
		}
	})
	for {
		select {
		case reply, open := <-replies:
			if !open {
				conn.farewell(channel.Close)
				return classify(closeReason(closes))
			}
			l.hand(reply.CorrelationId, &reply)
		case returned, open := <-returns:
			if l.hand(returned.CorrelationId, nil); !open {
				returns = nil
			}
		}
	}
}

func (l *line) hand(id string, reply *amqp.Delivery) {
	if waiter, ok := l.waiting.LoadAndDelete(id); ok {
		waiter.(chan *amqp.Delivery) <- reply
	}
}
