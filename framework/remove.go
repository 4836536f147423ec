package framework

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/framework/driver"
)

// Remove deletes a subscription that no process runs: its queue, its poison queue and all
// that the store has of it. A queue that is Existing stays, and so does a process's state.
// A projection's tables stay too, and are rebuilt if a projection takes the name again.
// Without a store nothing says who owns a queue, so it takes only the usual one on a fanout.
//
// It first gives agree the number of messages that this drops, and an error from agree leaves
// everything as it is. If it is cut short, no app can run the subscription until it is called again.
func (o *Operator) Remove(ctx context.Context, queue string, agree func(messages int64) error) error {
	remove := o.removeStored
	if o.engine.store == nil {
		remove = o.removeStoreless
	}
	if err := remove(ctx, queue, agree); err != nil {
		return fmt.Errorf("remove %s: %w", queue, err)
	}
	o.audit(ctx, "subscription removed", queue, 1)
	return nil
}

func (o *Operator) removeStored(ctx context.Context, queue string, agree func(int64) error) error {
	return o.stopped(ctx, queue, nil, func(ctx context.Context, r driver.Registration, n naming) error {
		if n.Unfinished != "" && !n.removing() {
			return n.refusal()
		}
		err := o.agreeToDrop(ctx, r, agree)
		if n.Unfinished = removal + queue; err == nil {
			err = saveRecord(ctx, o.engine.store, namingKind, queue, n)
		}
		if err == nil {
			err = o.removeQueues(ctx, r)
		}
		if err != nil {
			return err
		}
		return o.moveStored(ctx, r, nil, func(ctx context.Context) (err error) {
			for _, name := range append(n.Formerly, queue) {
				if r.Projection {
					err = errors.Join(err, saveRecord(ctx, o.engine.store, namingKind, name, naming{Projected: true}))
				} else {
					err = errors.Join(err, o.engine.store.Records(namingKind).Remove(ctx, name))
				}
			}
			return err
		})
	})
}

func (o *Operator) removeStoreless(ctx context.Context, queue string, agree func(int64) error) error {
	r, err := o.discover(ctx, queue)
	if err != nil {
		return err
	}
	r.Subscription.Layout = nil
	differences, err := o.engine.broker.(driver.Admin).Compare(ctx, r.Subscription) // as discover has found it to be
	if err == nil && len(differences) > 0 {
		err = fmt.Errorf("it is not the usual queue on a fanout, so others may own it; delete it on the broker (%s)", differences[0])
	}
	if err == nil {
		err = o.awaitNoConsumer(ctx, r.Subscription)
	}
	if err == nil {
		err = o.agreeToDrop(ctx, r, agree)
	}
	if err != nil {
		return err
	}
	return o.removeQueues(ctx, r)
}

// agreeToDrop gives agree the number of messages that go with a subscription.
func (o *Operator) agreeToDrop(ctx context.Context, r driver.Registration, agree func(int64) error) error {
	s, err := o.status(ctx, r)
	if admin, ok := o.engine.broker.(driver.Admin); ok && err == nil && r.Subscription.Shape().Queue.Existing {
		var kept driver.QueueState
		kept, err = admin.Inspect(ctx, r.Subscription)
		s.Backlog = max(s.Backlog-kept.Waiting, 0)
	}
	if err != nil {
		return err
	}
	// A poisoned message of an ordered subscription is also the one that holds its key.
	return agree(s.Backlog + s.HeldMessages + max(s.HeldKeys, s.Poisoned))
}

func (o *Operator) removeQueues(ctx context.Context, r driver.Registration) error {
	e := o.engine
	admin, ok := e.broker.(driver.Admin)
	if !ok {
		return nil
	}
	for _, queue := range e.queues(r.Subscription, r.Partitions) {
		if err := e.transport.Remove(ctx, queue); err != nil {
			return err
		}
	}
	return admin.Erase(ctx, r.Subscription)
}
