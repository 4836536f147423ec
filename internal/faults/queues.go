package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/faults/roles"
)

// deleteQueue deletes one of the target's queues under its consumer, in the middle of
// a burst. The app declares it again by itself.
func (r *run) deleteQueue(ctx context.Context, f fault, burst int) (blow, error) {
	queues := roles.Queues(f.target, r.Partitions)
	queue := queues[f.pick%len(queues)]
	err := r.onBroker(func(channel *amqp.Channel) error {
		if _, err := r.release(ctx, burst, f.target, f.aim); err != nil {
			return err
		}
		_, err := channel.QueueDelete(queue, false, false, false)
		return err
	})
	return blow{queue, func() error {
		err := r.awaitConsumers(ctx, true, queue)
		r.declared = time.Now()
		return err
	}}, err
}

// purgeQueue pauses the target, since a purge spares what a consumer has in hand. It
// then purges its queues until they have lost a share of a burst.
func (r *run) purgeQueue(ctx context.Context, f fault, burst int) (blow, error) {
	queues := roles.Queues(f.target, r.Partitions)
	// Only the last queues have handlers. A pause does not stop the filling of partitions.
	handled := queues[len(queues)-r.Partitions:]
	if err := r.setPaused(ctx, f.target, true); err != nil {
		return blow{}, err
	}
	if err := r.awaitConsumers(ctx, false, handled...); err != nil {
		return blow{}, err
	}
	if err := r.allow(burst); err != nil {
		return blow{}, err
	}
	purged, share := 0, int(f.aim*float64(burst))
	if r.Packed { // the broker counts packs, and one may hold the whole share
		share = 0
	}
	err := r.await(ctx, "events to purge", poll, func(context.Context) error {
		return r.onBroker(func(channel *amqp.Channel) error {
			for _, queue := range queues {
				n, err := channel.QueuePurge(queue, false)
				if purged += n; err != nil {
					return err
				}
			}
			if purged <= share {
				return fmt.Errorf("only %d have come", purged)
			}
			return nil
		})
	})
	victim := fmt.Sprintf("%d messages of %s", purged, queues[0])
	return blow{victim, func() error { return r.setPaused(ctx, f.target, false) }}, err
}

// setPaused tells every replica, so that none has to poll for it.
func (r *run) setPaused(ctx context.Context, subscription string, paused bool) error {
	return r.await(ctx, "a pause to change", poll, func(ctx context.Context) (err error) {
		for _, m := range r.members {
			if m.spec.Role == r.subscription(subscription).role {
				err = errors.Join(err, m.client.SetPaused(ctx, subscription, paused))
			}
		}
		return err
	})
}

// awaitConsumers waits until the queues exist, and all have a consumer or none has.
func (r *run) awaitConsumers(ctx context.Context, wanted bool, queues ...string) error {
	return r.await(ctx, "consumers to come or go", poll, func(context.Context) error {
		return r.onBroker(func(channel *amqp.Channel) error {
			for _, queue := range queues {
				state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
				if err != nil {
					return err
				}
				if (state.Consumers > 0) != wanted {
					return fmt.Errorf("%s has %d", queue, state.Consumers)
				}
			}
			return nil
		})
	})
}

// onBroker runs act as an administrator would, on a connection of its own.
func (r *run) onBroker(act func(*amqp.Channel) error) error {
	connection, err := amqp.Dial(r.nodes[0].URL())
	if err != nil {
		return err
	}
	defer connection.Close()
	// The client's calls take no context, so this bounds them.
	defer time.AfterFunc(r.Patience, func() { _ = connection.CloseDeadline(time.Now()) }).Stop()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	return act(channel)
}
