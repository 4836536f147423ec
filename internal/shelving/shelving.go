// Package shelving owns the retries and poison queues that are kept in a store: all those
// of the embedded transport, and those of a broker's queues that others own.
package shelving

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/pump"
)

// Share is the part of the prefetch that requeued messages may take.
const Share = driver.Prefetch / 4

// Shelves has the methods of a [driver.Transport] that concern failed messages.
type Shelves struct {
	Store driver.Store
	pumps sync.Map // queue name to the *pump.Pump of its consumer
}

func (s *Shelves) requeued(sub driver.Subscription) driver.Shelf { return s.Store.Shelf(sub.Queue()) }

func (s *Shelves) poisoned(sub driver.Subscription) driver.Shelf {
	return s.Store.Shelf(sub.PoisonQueue())
}

// Requeue implements [driver.Transport].
func (s *Shelves) Requeue(ctx context.Context, sub driver.Subscription, delay time.Duration, messages ...driver.Message) error {
	err := s.requeued(sub).Put(ctx, clock.From(ctx).Now().Add(delay), messages...)
	if p, ok := s.pumps.Load(sub.Queue()); ok {
		p.(*pump.Pump).Wake()
	}
	return err
}

// Poison implements [driver.Transport].
func (s *Shelves) Poison(ctx context.Context, sub driver.Subscription, m driver.Message) error {
	return s.poisoned(sub).Put(ctx, time.Time{}, m)
}

// Sift implements [driver.Transport].
func (s *Shelves) Sift(ctx context.Context, sub driver.Subscription, visit func([]driver.Message) ([]int, error)) error {
	shelf := s.poisoned(sub)
	return s.Store.Exclusive(ctx, sub.PoisonQueue(), func(ctx context.Context) error {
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

// Deliver hands out the requeued messages as they fall due, until ctx ends. The caller
// keeps other processes from doing the same.
func (s *Shelves) Deliver(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	shelf, began := s.requeued(sub), clock.From(ctx).Now()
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

	p := &pump.Pump{Limit: Share}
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
	s.pumps.Store(sub.Queue(), p)
	defer s.pumps.Delete(sub.Queue())
	return errors.Join(p.Run(ctx), removeAcked())
}

// Depth counts the requeued and the poisoned messages.
func (s *Shelves) Depth(ctx context.Context, sub driver.Subscription) (driver.Depth, error) {
	requeued, errRequeued := s.requeued(sub).Count(ctx)
	poisoned, errPoisoned := s.poisoned(sub).Count(ctx)
	return driver.Depth{Waiting: requeued, Poisoned: poisoned}, errors.Join(errRequeued, errPoisoned)
}

// Remove drops the requeued messages.
func (s *Shelves) Remove(ctx context.Context, sub driver.Subscription) error {
	for shelf := s.requeued(sub); ; {
		entries, err := shelf.Read(ctx, 0)
		if err != nil || len(entries) == 0 {
			return err
		}
		positions := make([]int64, len(entries))
		for i, entry := range entries {
			positions[i] = entry.Position
		}
		if err := shelf.Remove(ctx, positions...); err != nil {
			return err
		}
	}
}
