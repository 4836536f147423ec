package partition

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

// handOver is how long replicas that are stopping get to let go.
const handOver = 3 * time.Second

// ErrRunning means that another process keeps a subscription.
var ErrRunning = errors.New("it is running")

// Hold runs fn under some of the store's locks. It returns [ErrRunning] unless it soon gets them.
func Hold(ctx context.Context, store driver.Store, locks []string, fn func(context.Context) error) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(handOver, cancel)
	defer patience.Stop()
	held := false
	err := holding(waiting, store, locks, func(ctx context.Context) error {
		if held = patience.Stop(); !held {
			return context.Canceled
		}
		return fn(ctx)
	})
	if !held && ctx.Err() == nil && errors.Is(err, context.Canceled) {
		return ErrRunning
	}
	return err
}

func holding(ctx context.Context, store driver.Store, locks []string, fn func(context.Context) error) error {
	if len(locks) == 0 {
		return fn(ctx)
	}
	return store.Exclusive(ctx, locks[0], func(ctx context.Context) error { return holding(ctx, store, locks[1:], fn) })
}
