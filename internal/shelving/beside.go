package shelving

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/follow"
)

// Keeps reports whether a subscription's failed messages stay in the store although it
// has a broker. They do if others own its queue, so that it needs no right but to read that.
func Keeps(sub driver.Subscription) bool {
	return sub.Layout != nil && sub.Layout.Queue.Existing && !sub.CountDeaths
}

// Beside returns a broker that leaves to the store what [Keeps] says.
func Beside(broker driver.Broker, store driver.Store) driver.Broker {
	return beside{broker, &Shelves{Store: store}}
}

type beside struct {
	driver.Broker
	shelves *Shelves
}

func (b beside) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	if !Keeps(sub) {
		return b.Broker.Consume(ctx, sub, to)
	}
	group, live := errgroup.WithContext(ctx)
	group.Go(func() error { return b.Broker.Consume(live, sub, to) })
	group.Go(func() error {
		err := b.shelves.Store.Exclusive(live, follow.QueuePrefix+sub.Queue(), func(ctx context.Context) error { return b.shelves.Deliver(ctx, sub, to) })
		if live.Err() != nil {
			return nil
		}
		return err
	})
	return group.Wait()
}

func (b beside) Remove(ctx context.Context, sub driver.Subscription) error {
	if Keeps(sub) {
		return b.shelves.Remove(ctx, sub)
	}
	return b.Broker.Remove(ctx, sub)
}

func (b beside) Requeue(ctx context.Context, sub driver.Subscription, delay time.Duration, messages ...driver.Message) error {
	if Keeps(sub) {
		return b.shelves.Requeue(ctx, sub, delay, messages...)
	}
	return b.Broker.Requeue(ctx, sub, delay, messages...)
}

func (b beside) Poison(ctx context.Context, sub driver.Subscription, m driver.Message) error {
	if Keeps(sub) {
		return b.shelves.Poison(ctx, sub, m)
	}
	return b.Broker.Poison(ctx, sub, m)
}

func (b beside) Sift(ctx context.Context, sub driver.Subscription, visit func([]driver.Message) ([]int, error)) error {
	if Keeps(sub) {
		return b.shelves.Sift(ctx, sub, visit)
	}
	return b.Broker.Sift(ctx, sub, visit)
}

func (b beside) Depth(ctx context.Context, sub driver.Subscription) (driver.Depth, error) {
	depth, err := b.Broker.Depth(ctx, sub)
	if !Keeps(sub) {
		return depth, err
	}
	kept, errKept := b.shelves.Depth(ctx, sub)
	kept.Waiting += depth.Waiting
	return kept, errors.Join(err, errKept)
}
