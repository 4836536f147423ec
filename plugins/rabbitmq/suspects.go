package rabbitmq

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
)

// An app without a store finds a message that kills it with the broker's help. The
// broker counts a death against every prefetched message, so after suspectAfter
// redeliveries a message moves to a queue that is read one at a time. There the
// count is its own.
const suspectAfter = 3

func deliveryCount(d amqp.Delivery) int {
	count, _ := d.Headers["x-delivery-count"].(int64)
	return int(count)
}

// headerDeaths counts the redeliveries from a classic queue, which only says that there was one.
const headerDeaths = "millrace-redeliveries"

func isUncounted(sub driver.Subscription, d amqp.Delivery) bool {
	if !d.Redelivered {
		return false
	}
	queue := sub.Shape().Queue
	return (queue.Classic || queue.Existing) && d.Headers["x-delivery-count"] == nil && d.Headers["x-acquired-count"] == nil
}

// countDeath sends a message round again with one more redelivery written on it.
func (t *transport) countDeath(ctx context.Context, sub driver.Subscription, m driver.Message, ack func()) error {
	deaths, _ := strconv.Atoi(m.Headers[headerDeaths]) // zero without the header
	if deaths+1 >= suspectAfter {
		return t.toSuspects(ctx, sub, ack, m.WithHeaders(map[string]string{headerDeaths: ""}))
	}
	return t.move(ctx, sub, sub.Queue(), ack, m.WithHeaders(map[string]string{headerDeaths: strconv.Itoa(deaths + 1)}))
}

// toSuspects moves messages to the suspects' queue, with a count of zero.
func (t *transport) toSuspects(ctx context.Context, sub driver.Subscription, ack func(), messages ...driver.Message) error {
	return t.move(ctx, sub, suspectsQueue(sub), ack, messages...)
}

// move is let finish by a stop, or the messages would be there twice.
func (t *transport) move(ctx context.Context, sub driver.Subscription, queue string, ack func(), messages ...driver.Message) error {
	for i := range messages {
		if messages[i].ID == "" {
			messages[i].ID = envelope.NewID()
		}
	}
	lingering, cancel := again.Linger(ctx, closeTimeout)
	defer cancel()
	err := t.sendTo(lingering, sub, queue, messages...)
	if err == nil {
		ack()
	}
	return err
}

// consumeSuspects calls cleared when the main queue may start. While a suspect with
// a death to its name runs, it may not, so that no other message takes the blame
// or gives it.
func (t *transport) consumeSuspects(ctx context.Context, sub driver.Subscription, to driver.Receiver, connected, cleared func()) error {
	if waiting, err := t.ready(ctx, suspectsQueue(sub)); err != nil && ctx.Err() == nil {
		return err
	} else if waiting == 0 {
		cleared()
	}
	// A replica may take the suspects first.
	patience := time.AfterFunc(closeTimeout, cleared)
	defer patience.Stop()

	type suspect struct {
		message driver.Message
		ack     func()
	}
	var inHand atomic.Pointer[suspect]
	survived := &t.queue(sub).survived
	defer func() {
		if s := inHand.Load(); s != nil {
			survived.Store(&s.message.ID)
		}
	}()
	return consumer{
		queue: suspectsQueue(sub), prefetch: 1, connected: connected,
		deliver: func(d amqp.Delivery, acks *acker) error {
			patience.Stop()
			s := &suspect{decode(sub.Topic, d), sync.OnceFunc(func() { acks.ack(d.DeliveryTag) })}
			inHand.Store(s)
			settle := func() {
				inHand.CompareAndSwap(s, nil)
				s.ack()
				cleared()
			}
			if id := survived.Swap(nil); id != nil && *id == s.message.ID && deliveryCount(d) > 0 {
				return t.toSuspects(ctx, sub, settle, s.message)
			}
			if deliveryCount(d) == 0 {
				cleared()
			}
			to.Receive(driver.Delivery{Message: s.message, Redelivered: true, Deaths: deliveryCount(d), Ack: settle})
			return nil
		},
		// A stop is no death, so the suspect in hand goes back with a clean count.
		leaving: func(flush func()) {
			flush()
			if s := inHand.Load(); s != nil {
				_ = t.toSuspects(ctx, sub, s.ack, s.message) // failing that, it counts once
			}
		},
	}.run(ctx, t.link)
}
