// Package embedded is the transport that needs no broker. Subscriptions read
// the event log of the app's store, and their retries and poison queues are
// tables beside it. The guarantees are those of RabbitMQ, for the processes
// that share the store.
package embedded

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/shelving"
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
		return &transport{Shelves: &shelving.Shelves{Store: in.Store}, store: in.Store}, nil
	}))
}

type transport struct {
	*shelving.Shelves
	store driver.Store
	// These are by name, and last as long as the process.
	listeners  sync.Map // to the *atomic.Int64 of a broadcast's position
	procedures sync.Map // to a chan call
}

var _ driver.Transport = (*transport)(nil)

func (*transport) System() string { return "millrace" }

func (t *transport) Declare(ctx context.Context, sub driver.Subscription) (err error) {
	if sub.Shape().Broadcast {
		_, err = t.listener(ctx, sub)
	} else {
		_, err = t.cursor(ctx, sub)
	}
	return err
}

// cursor returns the subscription's position, and gives a new one its first. A work
// queue has the jobs that were sent before its first worker came, but none that a broker has had.
func (t *transport) cursor(ctx context.Context, sub driver.Subscription) (int64, error) {
	name := follow.QueuePrefix + sub.Queue()
	if sub.Shape().Topic.Kind != driver.WorkQueue {
		head, err := t.store.Head(ctx)
		if err != nil {
			return 0, err
		}
		return t.store.StartCursor(ctx, name, head)
	}
	cursors, err := t.store.Cursors(ctx)
	if err != nil {
		return 0, err
	}
	relayed, apart := cursors[follow.LanePrefix+sub.Topic]
	if !apart {
		relayed = cursors[follow.RelayCursor]
	}
	position, err := t.store.StartCursor(ctx, name, relayed)
	if err != nil || position >= relayed {
		return position, err
	}
	return relayed, t.store.SaveCursor(ctx, name, relayed)
}

func (t *transport) Remove(ctx context.Context, sub driver.Subscription) error {
	t.listeners.Delete(sub.Queue())
	if err := t.Shelves.Remove(ctx, sub); err != nil {
		return err
	}
	return errors.Join(t.store.RemoveCursor(ctx, handedPrefix+sub.Queue()), t.store.RemoveCursor(ctx, follow.QueuePrefix+sub.Queue()))
}

func (t *transport) Depth(ctx context.Context, sub driver.Subscription) (driver.Depth, error) {
	depth, err := t.Shelves.Depth(ctx, sub)
	if err != nil || sub.Shape().Broadcast {
		return depth, err
	}
	cursors, err := t.store.Cursors(ctx)
	if err != nil {
		return depth, err
	}
	logged, err := t.store.Count(ctx, sub.Topic, cursors[follow.QueuePrefix+sub.Queue()])
	depth.Waiting += logged
	return depth, err
}
