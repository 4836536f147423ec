package rabbitmq

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/failure"
)

// confirmer finishes the requests of one channel, in the order they were sent.
type confirmer struct {
	conn    *connection
	channel *amqp.Channel
	sent    chan *request
	ended   chan struct{}
	// refused retires the channel. One that first publishes while a queue's record
	// names a dead leader refuses every message until that node is back.
	refused atomic.Bool

	closes  chan *amqp.Error
	closed  error
	returns chan amqp.Return
	// unrouted counts the returned messages whose confirm has not been seen. The
	// broker returns a message first and then confirms it as well.
	unrouted map[fingerprint]int
	timer    *time.Timer
}

// fingerprint tells which message a return is, since a return has no tag.
type fingerprint struct{ key, id, body string }

// stop waits for the confirmer of a channel that gets no more requests.
func (c *confirmer) stop() {
	if c != nil {
		close(c.sent)
		<-c.ended
	}
}

func (c *confirmer) run() {
	defer close(c.ended)
	c.timer = time.NewTimer(answerTimeout)
	defer c.timer.Stop()
	for {
		select {
		case returned, open := <-c.returns:
			c.note(returned, open)
		case r, open := <-c.sent:
			if !open {
				return
			}
			r.finish(c.await(r))
		}
	}
}

func (c *confirmer) note(returned amqp.Return, open bool) {
	if !open {
		c.returns = nil
		return
	}
	c.unrouted[fingerprint{returned.RoutingKey, returned.MessageId, string(returned.Body)}]++
}

func (c *confirmer) await(r *request) error {
	err := r.err
	var missed []int
	for i, confirm := range r.confirms {
		if !c.confirmed(confirm) {
			c.refused.Store(true)
			err, missed = errRefused, append(missed, i)
		}
		for len(c.returns) > 0 {
			c.note(<-c.returns, true)
		}
		if len(c.unrouted) == 0 {
			continue
		}
		if m := (fingerprint{r.messages[i].key, r.messages[i].MessageId, string(r.messages[i].Body)}); c.unrouted[m] > 0 {
			r.returned, missed = r.returned+1, append(missed, i)
			if c.unrouted[m]--; c.unrouted[m] == 0 {
				delete(c.unrouted, m)
			}
		}
	}
	if err == nil {
		return nil
	}
	if !c.channel.IsClosed() {
		if r.err == nil {
			err = refusalError{slices.Compact(missed)}
		}
		return failure.Outage(err)
	}
	if c.closed == nil {
		c.closed = closeReason(c.closes)
	}
	return classify(fmt.Errorf("no confirm from RabbitMQ: %w", c.closed))
}

func (c *confirmer) confirmed(confirm *amqp.DeferredConfirmation) bool {
	if confirm.Acked() {
		return true
	}
	for c.timer.Reset(answerTimeout); ; {
		select {
		case <-confirm.Done():
			return confirm.Acked()
		case returned, open := <-c.returns:
			c.note(returned, open)
		case <-c.timer.C:
			if !c.conn.blocked.Load() {
				c.closed = fmt.Errorf("none came within %s", answerTimeout)
				c.conn.cut()
			}
			c.timer.Reset(answerTimeout)
		}
	}
}

// closeReason waits for the reason of a channel that is closing.
func closeReason(closes <-chan *amqp.Error) error {
	if reason := <-closes; reason != nil {
		return reason
	}
	return amqp.ErrClosed
}
