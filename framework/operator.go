package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/partition"
)

// Operator inspects and mends subscriptions, which it names by their queue, as in
// "orders.email". It reaches those of the app and all others that have used the
// app's store, so a separate program with the same store and transport can operate
// a running service.
type Operator struct{ engine *engine }

// Status is where a subscription stands.
type Status struct {
	Queue   string
	Topic   string
	Name    string
	Ordered bool
	// Partitions is 0 for a subscription that is not split.
	Partitions int
	Projection bool
	Paused     bool
	// BreakerOpen is known only to the process that runs the subscription.
	BreakerOpen bool

	// Backlog is the number of events that wait for a first attempt. On RabbitMQ it
	// leaves out the up to 512 that each other process has in hand. On the embedded
	// transport, a number over 20,000 is an estimate.
	Backlog int64
	// Lag is how far the subscription is behind, to within a few seconds, and zero
	// without a backlog. For one that is stopped or paused, it is the time since it
	// was last up to date.
	Lag time.Duration

	// HeldKeys is the number of keys that wait for a retry or an operator, and
	// HeldMessages the number of later messages that wait behind them.
	HeldKeys, HeldMessages int64
	Poisoned               int64

	// CatchingUp is true while history is being read, or a rebuild is about to begin.
	CatchingUp bool
	// HistoryLeft is at most how many events of that history are left, if it is known.
	HistoryLeft int64
	// HistoryTotal is the length of the logs that it is read from.
	HistoryTotal int64
	// Waiting says whose history the subscription cannot get, or is empty.
	Waiting string
	// RebuildError says why the last rebuild did not begin: its reset failed.
	RebuildError string

	// Orphaned says why no process seems to run the subscription any more, or is empty.
	Orphaned string
	// App is the one that last ran it. It is empty for this process's own.
	App string
}

// RelayStatus is where the sending of the log to the broker stands.
type RelayStatus struct {
	// Backlog is the number of logged events that are not yet known to be sent, and
	// Lag the age of the oldest. A number over 20,000 is an estimate.
	Backlog int64
	Lag     time.Duration
	// Unroutable counts the events that this process sent and no queue received.
	Unroutable int64
}

// Subscriptions returns the status of every subscription, by queue name.
func (o *Operator) Subscriptions(ctx context.Context) ([]Status, error) {
	all, err := o.registrations(ctx)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(all))
	for i, r := range all {
		if statuses[i], err = o.status(ctx, r); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// Status returns the status of one subscription.
func (o *Operator) Status(ctx context.Context, queue string) (Status, error) {
	r, err := o.find(ctx, queue)
	if err != nil {
		return Status{}, err
	}
	return o.status(ctx, r)
}

func (o *Operator) status(ctx context.Context, r driver.Registration) (Status, error) {
	sub := r.Subscription
	status := Status{
		Queue: sub.Queue(), Topic: sub.Topic, Name: sub.Name,
		Ordered: sub.Ordered, Partitions: r.Partitions, Projection: r.Projection, Paused: r.Paused,
	}
	// Messages move from history and the queues to the holds, so those are counted last.
	err := o.addHistory(ctx, r, &status)
	if err == nil {
		err = o.addQueues(ctx, r, &status)
	}
	if err == nil {
		err = o.addOrphaned(ctx, r, &status)
	}
	if err == nil && sub.Ordered {
		var holds driver.HoldCounts
		holds, err = o.engine.store.Holds(sub.Queue()).Count(ctx)
		status.HeldKeys, status.HeldMessages = holds.Scheduled+holds.Poisoned, holds.Behind
	}
	if err != nil {
		return Status{}, fmt.Errorf("status of %s: %w", sub.Queue(), err)
	}
	for _, c := range o.local(sub.Queue()) {
		status.BreakerOpen = status.BreakerOpen || c.BreakerOpen()
		if r.Partitions == 0 && r.Through.Before(c.Through()) {
			r.Through = c.Through()
		}
	}
	if status.Backlog > 0 && !r.Through.IsZero() {
		status.Lag = max(time.Since(r.Through), 0)
	}
	return status, nil
}

func (o *Operator) addQueues(ctx context.Context, r driver.Registration, status *Status) error {
	for _, queue := range slices.Backward(o.engine.queues(r.Subscription, r.Partitions)) {
		depth, err := o.engine.transport.Depth(ctx, queue)
		if err != nil {
			return err
		}
		if status.Poisoned = depth.Poisoned; o.engine.broker != nil {
			status.Backlog += depth.Waiting
		} else { // each partition reads the whole topic
			status.Backlog = max(status.Backlog, depth.Waiting)
		}
	}
	return nil
}

func (o *Operator) addHistory(ctx context.Context, r driver.Registration, status *Status) error {
	if !r.Subscription.Ordered {
		return nil
	}
	for _, part := range r.Subscription.Split(r.Partitions) {
		progress, err := feed.Load(ctx, o.engine.store, part)
		if err != nil {
			return err
		}
		left, total := progress.Left()
		status.HistoryTotal = max(status.HistoryTotal, total)
		status.RebuildError = progress.RebuildError
		status.HistoryLeft, status.Waiting = max(status.HistoryLeft, left), cmp.Or(status.Waiting, progress.Waiting)
		status.CatchingUp = status.CatchingUp || progress.Behind || left > 0 || r.Projection && r.Rebuilds > progress.Rebuilds
	}
	return nil
}

// Relay returns the status of the relay. It is zero for an app that has none,
// because it lacks a store or a broker.
func (o *Operator) Relay(ctx context.Context) (status RelayStatus, err error) {
	relay := o.engine.relay
	if relay == nil {
		return status, nil
	}
	status.Unroutable = relay.Unroutable()
	if status.Backlog, status.Lag, err = relay.Backlog(ctx); err != nil {
		return status, fmt.Errorf("status of the relay: %w", err)
	}
	return status, nil
}

// Pause makes a subscription take no more messages; running handlers finish. With
// a store it lasts through restarts, and reaches other processes within a second.
// Without one it holds for this process only.
func (o *Operator) Pause(ctx context.Context, queue string) error {
	return o.setPaused(ctx, queue, true)
}

// Resume ends a pause.
func (o *Operator) Resume(ctx context.Context, queue string) error {
	return o.setPaused(ctx, queue, false)
}

func (o *Operator) setPaused(ctx context.Context, queue string, paused bool) error {
	if _, err := o.find(ctx, queue); err != nil {
		return err
	}
	if store := o.engine.store; store != nil {
		if err := store.SetPaused(ctx, queue, paused); err != nil {
			return fmt.Errorf("pause or resume %s: %w", queue, err)
		}
	}
	for _, c := range o.local(queue) {
		c.SetPaused(paused)
	}
	return nil
}

func (o *Operator) registrations(ctx context.Context) (all []driver.Registration, err error) {
	if err := o.engine.accepting(); err != nil {
		return nil, err
	}
	if store := o.engine.store; store != nil {
		if all, err = store.Registrations(ctx); err != nil {
			return nil, fmt.Errorf("list subscriptions: %w", err)
		}
		return all, nil
	}
	for _, c := range o.engine.consumers {
		all = append(all, driver.Registration{Subscription: c.Subscription, Paused: c.Paused()})
	}
	slices.SortFunc(all, func(a, b driver.Registration) int {
		return strings.Compare(a.Subscription.Queue(), b.Subscription.Queue())
	})
	return all, nil
}

func (o *Operator) find(ctx context.Context, queue string) (driver.Registration, error) {
	if o.engine.store == nil && o.engine.passive {
		return o.discover(ctx, queue)
	}
	all, err := o.registrations(ctx)
	if err != nil {
		return driver.Registration{}, err
	}
	var known []string
	for _, r := range all {
		if r.Subscription.Queue() == queue {
			return r, nil
		}
		known = append(known, r.Subscription.Queue())
	}
	return driver.Registration{}, fmt.Errorf("subscription %q: %w; there are [%s]", queue, ErrNotFound, strings.Join(known, ", "))
}

// local returns the consumers of a subscription in this process.
func (o *Operator) local(queue string) []*consumer.Consumer {
	for _, sub := range o.engine.subscriptions {
		if sub.Subscription.Queue() == queue {
			return sub.consumers
		}
	}
	return nil
}

// requeue sends messages to a subscription, each to the partition that has its key.
func (o *Operator) requeue(ctx context.Context, r driver.Registration, messages []driver.Message) error {
	if r.Subscription.Shape().Broadcast {
		return errors.New("a broadcast has a queue in each process, so nothing can be sent back to it")
	}
	batches := map[driver.Subscription][]driver.Message{}
	for _, m := range messages {
		part := partition.Of(r.Subscription, r.Partitions, m)
		batches[part] = append(batches[part], m)
	}
	for part, batch := range batches {
		if err := o.engine.transport.Requeue(o.engine.rig.Clock.Into(ctx), part, 0, batch...); err != nil {
			return err
		}
	}
	return nil
}
