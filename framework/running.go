package framework

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/partition"
	"github.com/millrace/millrace/internal/shelving"
)

// stored returns what the store remembers of the subscription, and false if nothing.
func (s *subscription) stored(ctx context.Context) (driver.Registration, bool, error) {
	all, err := s.engine.store.Registrations(ctx)
	for _, r := range all {
		if r.Subscription.Queue() == s.Subscription.Queue() {
			return r, true, err
		}
	}
	return driver.Registration{}, false, err
}

func registerLock(queue string) string { return "register/" + queue }

// register records the subscription in the store, and carries out a change in its shape.
func (s *subscription) register(ctx context.Context) error {
	store, sub := s.engine.store, s.Subscription
	return store.Exclusive(ctx, registerLock(sub.Queue()), func(ctx context.Context) error {
		n, err := loadRecord[naming](ctx, store, namingKind, sub.Queue())
		if err := errors.Join(err, n.refusal()); err != nil {
			return err
		}
		next := driver.Registration{Subscription: sub, Partitions: s.partitions, Projection: s.Reset != nil}
		old, known, err := s.stored(ctx)
		s.newcomer = !known
		if s.retire(old.Subscription); err == nil {
			err = s.saveInterests(ctx)
		}
		switch {
		case err != nil:
			return err
		case known && old.Subscription.Ordered && !sub.Ordered:
			if holds, err := store.Holds(sub.Queue()).List(ctx, "", 1); err != nil {
				return err
			} else if len(holds) > 0 || old.Partitions > 0 {
				return errors.New("it still has held keys or partitions; run it without Unordered until it has none")
			}
		case known && old.Subscription.Ordered && old.Partitions != s.partitions:
			return partition.Change(ctx, store, s.engine.transport, s.engine.archive, old.Partitions, next)
		}
		return store.Transact(ctx, func(ctx context.Context, _ Tx) error {
			err := store.Register(ctx, next)
			if err == nil && !known && next.Projection && n.Projected {
				err = store.Request(ctx, sub.Queue(), 1, 0)
			}
			for _, part := range sub.Split(s.partitions) {
				if err == nil && sub.Ordered {
					err = feed.Begin(ctx, store, part, s.fromBeginning)
				} else if err == nil {
					err = feed.Forget(ctx, store, part)
				}
			}
			return err
		})
	})
}

// queues returns a subscription's queues on the app's transport. On a broker, a split
// one has its own queue too, from which the partitions are filled.
func (e *engine) queues(sub driver.Subscription, partitions int) []driver.Subscription {
	if partitions > 1 && e.broker != nil {
		return append(sub.Split(partitions), sub)
	}
	return sub.Split(partitions)
}

func (s *subscription) declare(ctx context.Context) error {
	e := s.engine
	for _, queue := range e.queues(s.Subscription, s.partitions) {
		err := e.transport.Declare(ctx, queue)
		if err == nil && !shelving.Keeps(queue) {
			err = e.unshelve(ctx, queue.Queue(), func(m driver.Message) error { return e.transport.Requeue(ctx, queue, 0, m) })
		}
		if err != nil {
			return err
		}
	}
	if shelving.Keeps(s.Subscription) {
		return nil
	}
	return e.unshelve(ctx, s.Subscription.PoisonQueue(), func(m driver.Message) error { return e.transport.Poison(ctx, s.Subscription, m) })
}

// unshelve moves to the broker what the embedded transport has left in the store.
func (e *engine) unshelve(ctx context.Context, name string, send func(driver.Message) error) error {
	for e.relay != nil {
		shelf := e.store.Shelf(name)
		entries, err := shelf.Read(ctx, 0)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			if err := send(entry.Message); err != nil {
				return err
			}
			if err := shelf.Remove(ctx, entry.Position); err != nil {
				return err
			}
		}
	}
	return nil
}

// run consumes until ctx ends and the running handlers have finished.
func (s *subscription) run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for _, c := range s.consumers {
		tasks.Go(func() { c.Run(ctx) })
	}
	if s.partitions == 0 {
		return
	}
	e := s.engine
	tasks.Go(func() {
		partition.Share(ctx, e.store, s.Subscription, func(place, replicas int) {
			for i, c := range s.consumers {
				c.Assign(i%replicas == place)
			}
		})
	})
	if e.broker != nil {
		_ = again.Until(ctx, e.log, "split "+s.Subscription.Queue(), func() error { // ends only with ctx
			return e.store.Exclusive(ctx, s.Subscription.Queue(), s.split)
		})
	}
}

func (s *subscription) split(ctx context.Context) error {
	now, _, err := s.stored(ctx)
	if err != nil {
		return err
	}
	if now.Partitions != s.partitions {
		return fmt.Errorf("it now has %d partitions; replace this replica", max(now.Partitions, 1))
	}
	return errors.Join(partition.Split(ctx, s.engine.store, s.engine.inheriting(), s.Subscription, s.partitions, s.KeyOf), context.Cause(ctx))
}
