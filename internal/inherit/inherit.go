// Package inherit owns the queues that a renamed subscription has left on a broker. Their
// messages are not copied, which could double them or let live ones overtake them. They stay
// where they are, and the subscription consumes them before its own queue.
package inherit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// recordKind is where the names of a queue's inherited queues are kept, oldest first.
const recordKind = "inherited"

// Queues returns the names of the queues that a subscription or partition has still to empty.
func Queues(ctx context.Context, store driver.Store, sub driver.Subscription) (names []string, err error) {
	record, err := store.Records(recordKind).Get(ctx, sub.Queue())
	if err == nil && record.Revision > 0 {
		err = json.Unmarshal(record.Body, &names)
	}
	return names, err
}

// Bequeath makes to the heir of from's queue, and of those that from has inherited. Call it
// inside a transaction, once nothing more is sent to from. If to's own queue is among them, it
// must have been empty when it was bound again.
func Bequeath(ctx context.Context, store driver.Store, from, to driver.Subscription) error {
	names, err := Queues(ctx, store, from)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == to.Queue() })
	records := store.Records(recordKind)
	body, _ := json.Marshal(append(names, from.Queue())) // strings always encode
	return errors.Join(records.Remove(ctx, from.Queue()), records.Put(ctx, to.Queue(), 0, body))
}

// Broker is a broker on which a subscription's inherited queues count as its own.
type Broker struct {
	driver.Broker
	Store driver.Store
}

// named returns sub as if it had another queue. One that is existing is neither declared
// nor bound, and only one that is not can be removed.
func named(sub driver.Subscription, queue string, existing bool) driver.Subscription {
	layout := sub.Shape()
	layout.Queue = driver.Queue{Name: queue, Existing: existing}
	sub.Layout, sub.Part = &layout, driver.Part{}
	return sub
}

// Depth implements [driver.Transport].
func (b Broker) Depth(ctx context.Context, sub driver.Subscription) (depth driver.Depth, err error) {
	names, err := Queues(ctx, b.Store, sub)
	var inherited int64
	for i := 0; i < len(names) && err == nil; i++ {
		depth, err = b.Broker.Depth(ctx, named(sub, names[i], true))
		inherited += depth.Waiting
	}
	if err == nil {
		depth, err = b.Broker.Depth(ctx, sub)
	}
	depth.Waiting += inherited
	return depth, err
}

// Remove implements [driver.Transport].
func (b Broker) Remove(ctx context.Context, sub driver.Subscription) error {
	names, err := Queues(ctx, b.Store, sub)
	for i := 0; i < len(names) && err == nil; i++ {
		err = b.Broker.Remove(ctx, named(sub, names[i], false))
	}
	if err == nil {
		err = b.Store.Records(recordKind).Remove(ctx, sub.Queue())
	}
	if err != nil {
		return err
	}
	return b.Broker.Remove(ctx, sub)
}

// Consume implements [driver.Transport].
func (b Broker) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	if sub.Shape().Broadcast {
		return b.Broker.Consume(ctx, sub, to)
	}
	in := &receiver{to: to}
	switch err := b.clear(ctx, sub, func(ctx context.Context, queue driver.Subscription) error { return b.drain(ctx, queue, in) }); {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	case in.connected.Load():
		return b.Broker.Consume(ctx, sub, connected{to})
	default:
		return b.Broker.Consume(ctx, sub, to)
	}
}

var errWaiting = errors.New("messages wait in the queue")

// Tidy deletes a subscription's inherited queues if they are empty, so that they need not
// wait for it to run.
func (b Broker) Tidy(ctx context.Context, sub driver.Subscription) error {
	if err := b.clear(ctx, sub, func(context.Context, driver.Subscription) error { return errWaiting }); !errors.Is(err, errWaiting) {
		return err
	}
	return nil
}

// pollEvery is how often a queue that is being emptied is counted.
const pollEvery = 100 * time.Millisecond

// clear deletes each inherited queue in turn, and calls empty for as long as it has messages.
func (b Broker) clear(ctx context.Context, sub driver.Subscription, empty func(context.Context, driver.Subscription) error) error {
	names, err := Queues(ctx, b.Store, sub)
	if err != nil || len(names) == 0 {
		return err
	}
	admin, ok := b.Broker.(driver.Admin)
	if !ok {
		return errors.New("the subscription was renamed on another kind of broker")
	}
	for seemed := false; len(names) > 0 && err == nil; {
		queue := named(sub, names[0], true)
		var state driver.QueueState
		switch state, err = admin.Inspect(ctx, queue); {
		case err != nil:
		case state.Waiting > 0 || state.Consumers > 0: // who may yet return what they have in hand
			err, seemed = empty(ctx, queue), false
		case !seemed: // what a consumer has just returned takes a moment to be counted
			seemed = again.Sleep(ctx, 3*pollEvery, nil)
		default:
			err, names, seemed = b.Broker.Remove(ctx, named(sub, names[0], false)), names[1:], false
		}
	}
	if err != nil {
		return err
	}
	return b.Store.Records(recordKind).Remove(ctx, sub.Queue())
}
