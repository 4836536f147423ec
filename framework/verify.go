package framework

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
)

// The record that names the kind of transport with which a store's apps last ran.
const transportKind, transportKey = "store", "transport"

// noteTransport records the app's transport. An app that only appends may have the
// embedded one beside others that have a broker, so its word counts only if it is the first.
func (e *engine) noteTransport(ctx context.Context) error {
	records, system := e.store.Records(transportKind), e.transport.System()
	record, err := records.Get(ctx, transportKey)
	onlyAppends := e.broker == nil && len(e.subscriptions) == 0
	if err != nil || e.passive || string(record.Body) == system || onlyAppends && record.Revision > 0 {
		return err
	}
	if err := records.Put(ctx, transportKey, record.Revision, []byte(system)); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil // a replica was quicker
}

// Verify returns an error unless the app's transport is the one that the store's apps use.
// With another, their queues would seem empty, and what is sent to them would be stranded.
func (o *Operator) Verify(ctx context.Context) error {
	e := o.engine
	all, err := o.registrations(ctx)
	if err != nil || e.store == nil {
		return err
	}
	record, err := e.store.Records(transportKind).Get(ctx, transportKey)
	switch used := string(record.Body); {
	case err != nil:
		return err
	case used == "" || used == e.transport.System():
	case e.broker == nil:
		return fmt.Errorf("the store's apps use %s, and no broker is given", used)
	default:
		return errors.New("the store's apps use the embedded transport, and a broker is given")
	}
	admin, ok := e.broker.(driver.Admin)
	all = slices.DeleteFunc(all, func(r driver.Registration) bool { return r.Subscription.Shape().Broadcast })
	if !ok || len(all) == 0 {
		return nil
	}
	for _, r := range all {
		if state, err := admin.Inspect(ctx, r.Subscription); err != nil || state.Exists {
			return err
		}
		// No app can declare the queue until a rename or a removal that was cut short has finished.
		if n, err := loadRecord[naming](ctx, e.store, namingKind, r.Subscription.Queue()); err != nil || n.Unfinished != "" {
			return err
		}
	}
	return errors.New("the broker has none of the store's queues: it is another broker or vhost, or has lost them and no app has started since")
}

// discover finds the subscription of a service without a store, of which only the broker knows.
func (o *Operator) discover(ctx context.Context, queue string) (r driver.Registration, err error) {
	admin, ok := o.engine.broker.(driver.Admin)
	var state driver.QueueState
	// Its shape is not known, so nothing may declare or bind the queue.
	r.Subscription = driver.Subscription{Topic: queue, CountDeaths: true, Layout: &driver.Layout{Queue: Queue{Name: queue, Existing: true}}}
	if dot := strings.LastIndexByte(queue, '.'); dot > 0 {
		r.Subscription.Topic, r.Subscription.Name = queue[:dot], queue[dot+1:]
	}
	if ok && queue != "" {
		state, err = admin.Inspect(ctx, r.Subscription)
	}
	switch {
	case err != nil:
	case !state.Exists:
		err = fmt.Errorf("%w on the broker", ErrNotFound)
	case !state.Storeless:
		err = errors.New("no service without a store has declared it; operate it through its service's store")
	default:
		return r, nil
	}
	return r, fmt.Errorf("subscription %q: %w", queue, err)
}
