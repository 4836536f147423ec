package embedded

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/follow"
)

const (
	// handedPrefix, before a queue's name, is the cursor that no delivery has
	// passed. After a crash, the events up to it count as redelivered.
	handedPrefix = "handed/"
	// handedLead is how far ahead that cursor is set, so that it is seldom written.
	handedLead = 2048
)

func (t *transport) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	to.Connected()
	var err error
	if sub.Shape().Broadcast {
		err = t.deliverBroadcast(ctx, sub, to)
	} else {
		err = t.store.Exclusive(ctx, follow.QueuePrefix+sub.Queue(), func(ctx context.Context) error {
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return t.deliverLogged(ctx, sub, to) })
			group.Go(func() error { return t.Deliver(ctx, sub, to) })
			return group.Wait()
		})
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (t *transport) deliverLogged(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	start, errStart := t.cursor(ctx, sub)
	handed, errHanded := t.store.StartCursor(ctx, handedPrefix+sub.Queue(), 0)
	head, errHead := t.store.Head(ctx)
	if err := errors.Join(errStart, errHanded, errHead); err != nil {
		return err
	}
	seenBefore := min(handed, head)
	w := newWindow(start)

	group, live := errgroup.WithContext(ctx)
	group.Go(func() error {
		return t.deliver(live, sub, w, to, seenBefore, func(page driver.Page) error {
			if len(page.Entries) == 0 || page.Through <= handed {
				return nil
			}
			handed = page.Through + handedLead
			return t.store.SaveCursor(live, handedPrefix+sub.Queue(), handed)
		})
	})
	group.Go(func() error {
		return follow.KeepCursor(live, t.store, follow.QueuePrefix+sub.Queue(), start, w.settled)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	lingering, cancel := again.Linger(ctx, follow.Grace)
	defer cancel()
	return t.store.SaveCursor(lingering, handedPrefix+sub.Queue(), max(w.through, seenBefore))
}

// listener returns the position of a broadcast in this process, which starts at the log's end.
func (t *transport) listener(ctx context.Context, sub driver.Subscription) (*atomic.Int64, error) {
	head, err := t.store.Head(ctx)
	if err != nil {
		return nil, err
	}
	fresh := new(atomic.Int64)
	fresh.Store(head)
	position, _ := t.listeners.LoadOrStore(sub.Queue(), fresh)
	return position.(*atomic.Int64), nil
}

func (t *transport) deliverBroadcast(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	position, err := t.listener(ctx, sub)
	if err != nil {
		return err
	}
	w := newWindow(position.Load())
	defer func() { position.Store(w.settled()) }()
	return t.deliver(ctx, sub, w, to, 0, func(driver.Page) error { return nil })
}

// deliver follows the log from the window's end, and calls before for each page. The
// events up to seenBefore count as redelivered.
func (t *transport) deliver(ctx context.Context, sub driver.Subscription, w *window, to driver.Receiver, seenBefore int64, before func(driver.Page) error) error {
	placer := follow.Placer{Log: t.store}
	follower := follow.Follower{Log: t.store, Topic: sub.Topic, Position: w.settled(), Visit: func(page driver.Page) error {
		if err := before(page); err != nil {
			return err
		}
		messages, err := placer.Messages(ctx, page)
		if err != nil {
			return err
		}
		for _, m := range messages {
			ack, err := w.enter(ctx, m.Place.Position)
			if err != nil {
				return err
			}
			to.Receive(driver.Delivery{Message: m, Redelivered: m.Place.Position <= seenBefore, Ack: ack})
		}
		w.pass(page.Through)
		return nil
	}}
	return follower.Follow(ctx)
}
