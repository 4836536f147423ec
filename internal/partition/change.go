package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/history"
)

// Change moves a subscription from one number of partitions to that of next, and
// registers next. It keeps order, and is safe to run again after a crash.
//
// The logged events that the old queues still hold are dropped, since the new ones
// read them from history; it fails while their owners do not answer. Other messages go to the holds, ahead of their keys.
func Change(ctx context.Context, store driver.Store, transport driver.Transport, archive *history.Archive, from int, next driver.Registration) error {
	sub := next.Subscription
	var retired []driver.Subscription
	if _, broker := transport.(driver.Broker); from > 1 || !broker {
		retired = sub.Split(from)
	}
	locks := []string{sub.Queue()}
	for i := 0; i < len(retired) && from > 1; i++ {
		locks = append(locks, retired[i].Queue())
	}
	err := Hold(ctx, store, locks, func(ctx context.Context) error {
		for _, old := range retired {
			if err := empty(ctx, store, transport, archive, old); err != nil {
				return fmt.Errorf("empty %s to change the partitions: %w", old.Queue(), err)
			}
			if err := transport.Remove(ctx, old); err != nil {
				return err
			}
		}
		return store.Transact(ctx, func(ctx context.Context, _ driver.Tx) error {
			if err := feed.Hand(ctx, store, sub.Split(from), sub.Split(next.Partitions)); err != nil {
				return err
			}
			if err := store.Records(ChainKind).Remove(ctx, sub.Queue()); err != nil {
				return err
			}
			return store.Register(ctx, next)
		})
	})
	if errors.Is(err, ErrRunning) {
		return fmt.Errorf("it is running elsewhere with %d partitions; to change to %d, stop all those replicas and then start this one",
			max(from, 1), max(next.Partitions, 1))
	}
	return err
}

// empty moves what history cannot replace from a queue to the holds.
func empty(ctx context.Context, store driver.Store, transport driver.Transport, archive *history.Archive, old driver.Subscription) error {
	holds, reached := store.Holds(old.Whole().Queue()), map[string]bool{}
	emptying, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- work(emptying, transport, old, func(ctx context.Context, messages []driver.Message) (err error) {
			for i := 0; i < len(messages) && err == nil; i++ {
				switch m := messages[i]; {
				case m.Headers[failure.HeaderPoisoned] != "":
					err = holds.SetHead(ctx, failure.Redrive(ctx, m))
				case m.Place.Log == "":
					err = holds.Park(ctx, m)
				case !reached[m.Place.Log]:
					err, reached[m.Place.Log] = archive.Reach(ctx, m.Place.Log, old.Topic), true
				}
			}
			return err
		})
	}()
	// A message on its way is in no count, so the last word is had with nobody consuming.
	for again.Sleep(emptying, 50*time.Millisecond, nil) {
		if depth, err := transport.Depth(ctx, old); err != nil || depth.Waiting == 0 {
			stop()
		}
	}
	if err := <-ended; err != nil {
		return err
	}
	again.Sleep(ctx, 50*time.Millisecond, nil)
	depth, err := transport.Depth(ctx, old)
	if err != nil || depth.Waiting == 0 {
		return err
	}
	return empty(ctx, store, transport, archive, old)
}
