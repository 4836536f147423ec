package framework

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/consumer"
)

// Fewer messages come than were waiting if another consumer takes some. A pull then ends
// after the first silence if the queue is empty, and after the second in any case.
const shortSilence, longSilence = 200 * time.Millisecond, 3 * time.Second

// Pulled counts the attempts of a [Pull] by their outcome.
type Pulled struct {
	Handled int64
	// Retried are tried again when they are due, by this pull or a later one.
	Retried  int64
	Poisoned int64
}

// Pull is [Run] for a cron job: it handles the messages that are waiting for its
// subscriptions, and returns. What arrives meanwhile is left for the next time, so a busy
// producer cannot keep it going. A message is acknowledged only once it is dealt with.
//
// A handler's error is in the counts. Pull's own error means that it could not finish:
// ctx ended, or it wraps [ErrUnavailable] because a server or a dependency is down.
func Pull(ctx context.Context, name string, options ...fx.Option) (pulled Pulled, err error) {
	app, err := newApp(caller(), name, options)
	if err != nil {
		return pulled, err
	}
	e, quotas := app.engine, map[*consumer.Consumer]int64{}
	e.pulling = true
	err = app.start(ctx, func(ctx context.Context) error {
		if !e.declared.Load() { // once more, for the cause
			if err := e.setUp(ctx); err != nil {
				return err
			}
		}
		for _, sub := range e.subscriptions {
			var status Status
			if err := (&Operator{e}).addQueues(ctx, driver.Registration{Subscription: sub.Subscription, Partitions: sub.partitions}, &status); err != nil {
				return err
			}
			for _, c := range sub.consumers {
				quotas[c] = status.Backlog
				c.SetQuota(status.Backlog)
			}
		}
		return nil
	})
	if errors.Is(err, errDescribed) {
		return pulled, nil
	}
	for i := 0; i < len(e.consumers) && err == nil; i++ {
		if err = awaitQuota(ctx, e, e.consumers[i], quotas[e.consumers[i]]); err != nil {
			err = fmt.Errorf("pull from %s: %w", e.consumers[i].Subscription.Queue(), err)
		}
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.stopBudget())
	defer cancel()
	err = errors.Join(err, app.Stop(stopping))
	for _, c := range e.consumers {
		a := c.Activity()
		pulled = Pulled{pulled.Handled + a.Handled, pulled.Retried + a.Retried, pulled.Poisoned + a.Poisoned}
	}
	return pulled, err
}

func awaitQuota(ctx context.Context, e *engine, c *consumer.Consumer, quota int64) error {
	var last consumer.Activity
	for since := time.Now(); again.Sleep(ctx, 2*time.Millisecond, nil); {
		now := c.Activity()
		if now != last {
			last, since = now, time.Now()
			continue
		}
		silence := time.Since(since)
		switch err := c.Ready(); {
		case err != nil:
			return err
		case c.Paused():
			return nil
		case !now.Stalled.IsZero():
			return Unavailable(errors.New("a dependency of its handlers is down"))
		case !now.Running && silence > longSilence:
			return Unavailable(errors.New("it is running in another process"))
		case now.Busy || now.Arrived < quota && silence < shortSilence:
			continue
		}
		due, errDue := c.Due(ctx)
		done := !slices.ContainsFunc(due, time.Now().After) || silence > longSilence
		var errDepth error
		if done && now.Arrived < quota && silence < longSilence {
			var depth driver.Depth
			depth, errDepth = e.transport.Depth(ctx, c.Subscription)
			done = depth.Waiting == 0
		}
		if err := errors.Join(errDue, errDepth); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}
