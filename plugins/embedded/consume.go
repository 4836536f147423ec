package embedded

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/pump"
)

const (
	// handedPrefix, before a queue's name, is the cursor that no delivery has
	// passed. After a crash, the events up to it count as redelivered.
	handedPrefix = "handed/"
	// handedLead is how far ahead that cursor is set, so that it is seldom written.
	handedLead = 2048
	// requeuedShare is the part of the prefetch that requeued messages may take.
	requeuedShare = driver.Prefetch / 4
)

func (t *transport) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	to.Connected()
	err := t.store.Exclusive(ctx, follow.QueuePrefix+sub.Queue(), func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return t.deliverLogged(ctx, sub, to) })
		group.Go(func() error { return t.deliverRequeued(ctx, sub, to) })
		return group.Wait()
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// window tracks the logged events that are delivered and not acknowledged.
type window struct {
	room chan struct{}

	mu      sync.Mutex
	open    map[int64]struct{}
	through int64
}

// enter waits for room for one more event, and returns its acknowledgement.
func (w *window) enter(ctx context.Context, position int64) (ack func(), err error) {
	select {
	case w.room <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open[position], w.through = struct{}{}, position
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, ok := w.open[position]; ok {
			delete(w.open, position)
			<-w.room
		}
	}, nil
}

func (w *window) pass(through int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.through = through
}

// settled is the position up to which everything is acknowledged.
func (w *window) settled() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	position := w.through
	for open := range w.open {
		position = min(position, open-1)
	}
	return position
}

func (t *transport) deliverLogged(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	start, errStart := t.cursor(ctx, sub)
	handed, errHanded := t.store.StartCursor(ctx, handedPrefix+sub.Queue(), 0)
	head, errHead := t.store.Head(ctx)
	if err := errors.Join(errStart, errHanded, errHead); err != nil {
		return err
	}
	seenBefore := min(handed, head)
	w := &window{room: make(chan struct{}, driver.Prefetch-requeuedShare), open: map[int64]struct{}{}, through: start}

	group, live := errgroup.WithContext(ctx)
	placer := follow.Placer{Log: t.store}
	follower := follow.Follower{Log: t.store, Topic: sub.Topic, Position: start, Visit: func(page driver.Page) error {
		if len(page.Entries) > 0 && page.Through > handed {
			handed = page.Through + handedLead
			if err := t.store.SaveCursor(live, handedPrefix+sub.Queue(), handed); err != nil {
				return err
			}
		}
		messages, err := placer.Messages(live, page)
		if err != nil {
			return err
		}
		for _, m := range messages {
			ack, err := w.enter(live, m.Place.Position)
			if err != nil {
				return err
			}
			to.Receive(driver.Delivery{Message: m, Redelivered: m.Place.Position <= seenBefore, Ack: ack})
		}
		w.pass(page.Through)
		return nil
	}}
	group.Go(func() error { return follower.Follow(live) })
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

func (t *transport) deliverRequeued(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	shelf, began := t.requeued(sub), clock.From(ctx).Now()
	lingering, cancel := again.Linger(ctx, follow.Grace)
	defer cancel()

	var mu sync.Mutex
	var acked []int64
	removeAcked := func() error {
		mu.Lock()
		positions := acked
		acked = nil
		mu.Unlock()
		if len(positions) == 0 {
			return nil
		}
		return shelf.Remove(lingering, positions...)
	}

	p := &pump.Pump{Limit: requeuedShare}
	p.Upcoming = func(ctx context.Context, limit int) ([]driver.Slot, error) {
		if err := removeAcked(); err != nil {
			return nil, err
		}
		return shelf.Upcoming(ctx, limit)
	}
	p.Start = func(ctx context.Context, slot driver.Slot) error {
		m, found, err := shelf.At(ctx, slot.Position)
		if err != nil || !found {
			p.Done(slot.Position)
			return err
		}
		to.Receive(driver.Delivery{Message: m, Redelivered: slot.Due.Before(began), Ack: func() {
			mu.Lock()
			acked = append(acked, slot.Position)
			mu.Unlock()
			p.Done(slot.Position)
		}})
		return nil
	}
	t.pumps.Store(sub.Queue(), p)
	defer t.pumps.Delete(sub.Queue())
	return errors.Join(p.Run(ctx), removeAcked())
}
