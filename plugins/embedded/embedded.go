// Package embedded is the transport that needs no broker. Subscriptions read
// the event log of the app's store, and their retries and poison queues are
// tables beside it. The guarantees are those of RabbitMQ, for the processes
// that share the store.
package embedded

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/pump"
)

// Module makes the store the app's transport too.
func Module() fx.Option {
	type needs struct {
		fx.In
		Store driver.Store `optional:"true"`
	}
	return fx.Module("embedded", fx.Provide(func(in needs) (driver.Transport, error) {
		if in.Store == nil {
			return nil, errors.New("embedded.Module needs a store: add sqlite.Module(path) or postgres.Module(url)")
		}
		return &transport{store: in.Store}, nil
	}))
}

type transport struct {
	store driver.Store
	pumps sync.Map // queue name to the *pump.Pump of its consumer
}

var _ driver.Transport = (*transport)(nil)

func (*transport) System() string { return "millrace" }

func (t *transport) Declare(ctx context.Context, sub driver.Subscription) error {
	_, err := t.cursor(ctx, sub)
	return err
}

// cursor returns the subscription's position, and gives a new one its first.
func (t *transport) cursor(ctx context.Context, sub driver.Subscription) (int64, error) {
	head, err := t.store.Head(ctx)
	if err != nil {
		return 0, err
	}
	return t.store.StartCursor(ctx, follow.QueuePrefix+sub.Queue(), head)
}

func (t *transport) Remove(ctx context.Context, sub driver.Subscription) error {
	for shelf := t.requeued(sub); ; {
		entries, err := shelf.Read(ctx, 0)
		if err == nil && len(entries) == 0 {
			return errors.Join(t.store.RemoveCursor(ctx, handedPrefix+sub.Queue()), t.store.RemoveCursor(ctx, follow.QueuePrefix+sub.Queue()))
		}
		positions := make([]int64, len(entries))
		for i, entry := range entries {
			positions[i] = entry.Position
		}
		if err := errors.Join(err, shelf.Remove(ctx, positions...)); err != nil {
			return err
		}
	}
}

func (t *transport) requeued(sub driver.Subscription) driver.Shelf { return t.store.Shelf(sub.Queue()) }

func (t *transport) poisoned(sub driver.Subscription) driver.Shelf {
	return t.store.Shelf(sub.PoisonQueue())
}

func (t *transport) Requeue(ctx context.Context, sub driver.Subscription, delay time.Duration, messages ...driver.Message) error {
	err := t.requeued(sub).Put(ctx, clock.From(ctx).Now().Add(delay), messages...)
	if p, ok := t.pumps.Load(sub.Queue()); ok {
		p.(*pump.Pump).Wake()
	}
	return err
}

func (t *transport) Poison(ctx context.Context, sub driver.Subscription, m driver.Message) error {
	return t.poisoned(sub).Put(ctx, time.Time{}, m)
}

func (t *transport) Sift(ctx context.Context, sub driver.Subscription, visit func([]driver.Message) ([]int, error)) error {
	shelf := t.poisoned(sub)
	return t.store.Exclusive(ctx, sub.PoisonQueue(), func(ctx context.Context) error {
		left, err := shelf.Count(ctx)
		for after := int64(0); left > 0 && err == nil; {
			var entries []driver.Entry
			if entries, err = shelf.Read(ctx, after); err != nil || len(entries) == 0 {
				return err
			}
			entries = entries[:min(int64(len(entries)), left)]
			left, after = left-int64(len(entries)), entries[len(entries)-1].Position
			err = siftPage(ctx, shelf, entries, visit)
		}
		return err
	})
}

func siftPage(ctx context.Context, shelf driver.Shelf, entries []driver.Entry, visit func([]driver.Message) ([]int, error)) error {
	page := make([]driver.Message, len(entries))
	for i, entry := range entries {
		page[i] = entry.Message
	}
	remove, err := visit(page)
	if err != nil || len(remove) == 0 {
		return err
	}
	positions := make([]int64, len(remove))
	for i, index := range remove {
		positions[i] = entries[index].Position
	}
	return shelf.Remove(ctx, positions...)
}

func (t *transport) Depth(ctx context.Context, sub driver.Subscription) (driver.Depth, error) {
	cursors, err := t.store.Cursors(ctx)
	if err != nil {
		return driver.Depth{}, err
	}
	logged, errLogged := t.store.Count(ctx, sub.Topic, cursors[follow.QueuePrefix+sub.Queue()])
	requeued, errRequeued := t.requeued(sub).Count(ctx)
	poisoned, errPoisoned := t.poisoned(sub).Count(ctx)
	return driver.Depth{Waiting: logged + requeued, Poisoned: poisoned}, errors.Join(errLogged, errRequeued, errPoisoned)
}
