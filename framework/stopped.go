package framework

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/partition"
)

var errRunning = errors.New("it is running; stop every process that has it, since a pause is not enough")

// stopped calls work while no process runs a subscription, or can start it or the queues in also.
func (o *Operator) stopped(ctx context.Context, queue string, also []string, work func(context.Context, driver.Registration, naming) error) error {
	e := o.engine
	if _, ok := e.broker.(driver.Admin); !ok && e.broker != nil {
		return fmt.Errorf("the transport %s cannot do that", e.transport.System())
	}
	if len(o.local(queue)) > 0 {
		return errRunning
	}
	if err := o.Verify(ctx); err != nil {
		return err
	}
	held := func(ctx context.Context) (err error) {
		var n naming
		r, err := o.find(ctx, queue)
		if err == nil {
			n, err = loadRecord[naming](ctx, e.store, namingKind, queue)
		}
		if err == nil {
			err = o.awaitNoConsumer(ctx, r.Subscription)
		}
		if err != nil {
			return err
		}
		return work(ctx, r, n)
	}
	// The presence comes first, so that waiting for it keeps no replica from starting.
	locks := []string{presenceLock(queue)}
	for _, name := range append(also, queue) {
		locks = append(locks, registerLock(name))
	}
	if err := partition.Hold(ctx, e.store, locks, held); !errors.Is(err, partition.ErrRunning) {
		return err
	}
	return errRunning
}

// awaitNoConsumer gives a broker a moment to notice that a consumer has gone.
func (o *Operator) awaitNoConsumer(ctx context.Context, sub driver.Subscription) error {
	admin, ok := o.engine.broker.(driver.Admin)
	if !ok || sub.Shape().Queue.Existing { // which others may consume
		return nil
	}
	for range 20 {
		if state, err := admin.Inspect(ctx, sub); err != nil || state.Consumers == 0 {
			return err
		}
		again.Sleep(ctx, 100*time.Millisecond, nil)
	}
	return errRunning
}
