package rabbitmq

import (
	"context"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
)

// privateQueue is a broadcast's queue in this process. The broker names it, and deletes
// it with the connection.
type privateQueue struct {
	declaring sync.Mutex

	mu   sync.Mutex
	name string
}

func (q *privateQueue) get() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.name
}

// declare keeps the queue that the connection has, and otherwise makes another.
func (q *privateQueue) declare(ctx context.Context, l *link, layout driver.Layout) error {
	declare := func() error {
		return l.withChannel(ctx, func(ch *amqp.Channel) error {
			q.declaring.Lock()
			defer q.declaring.Unlock()
			var queue amqp.Queue
			var err error
			if name := q.get(); name != "" {
				queue, err = ch.QueueDeclarePassive(name, false, false, true, false, nil)
			} else {
				queue, err = ch.QueueDeclare("", false, false, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
			}
			if q.set(queue.Name); err != nil {
				return err
			}
			return bind(ch, q.get(), layout)
		})
	}
	// The refusal of the old name closes the channel.
	if err := declare(); !hasCode(err, amqp.NotFound) && !hasCode(err, amqp.ResourceLocked) {
		return err
	}
	return declare()
}

func (q *privateQueue) set(name string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.name = name
}
