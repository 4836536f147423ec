package framework

import (
	"context"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/relay"
)

// Publish is [Publisher.PublishRaw] for a topic that the program knows only by name. The
// error wraps [ErrNotFound] if the store has never heard of it or, without a store, if
// the broker has neither an exchange nor a queue of that name.
func (o *Operator) Publish(ctx context.Context, topic string, messages ...RawMessage) error {
	found := newTopic(topic)
	var err error
	if found.shape, err = o.shapeOf(ctx, topic); err != nil {
		return fmt.Errorf("publish to %s: %w", topic, err)
	}
	return (&Publisher{o.engine}).PublishRaw(ctx, found, messages...)
}

func (o *Operator) shapeOf(ctx context.Context, name string) (driver.Topic, error) {
	e := o.engine
	if err := errors.Join(e.accepting(), checkID("topic", name)); err != nil {
		return driver.Topic{}, err
	}
	for _, topic := range e.ownTopics() {
		if topic.name == name {
			return topic.shape, nil
		}
	}
	if e.store == nil {
		return o.shapeOnBroker(ctx, name)
	}
	saved, err := relay.LoadTopic(ctx, e.store, name)
	if err != nil || saved.Known {
		return saved.Topic, err
	}
	last, err := e.store.Last(ctx, name, math.MaxInt64)
	if err == nil && last.Position == 0 {
		err = fmt.Errorf("%w; no app of this store has used the topic", ErrNotFound)
	}
	return saved.Topic, err
}

// shapeOnBroker cannot tell an exchange's kind. As a Wildcard, any gets its routing keys.
func (o *Operator) shapeOnBroker(ctx context.Context, name string) (driver.Topic, error) {
	for _, shape := range []driver.Topic{
		{Name: name, Kind: driver.Wildcard, Exchange: Exchange{Existing: true}},
		{Name: name, Kind: driver.WorkQueue, Queue: Queue{Name: name, Existing: true}},
	} {
		if err := o.engine.broker.DeclareTopic(ctx, shape); !errors.Is(err, driver.ErrMissing) {
			return shape, err
		}
	}
	return driver.Topic{}, fmt.Errorf("%w; the broker has no exchange and no queue of that name", ErrNotFound)
}

// Tail calls visit for each event of a topic from now on, and takes none from its
// subscriptions. It returns nil when ctx ends, or else the first error.
//
// On a broker it listens with a queue of its own, and so also sees what other programs
// send; that queue gets nothing from a direct exchange. It follows the store's log if
// there is no broker, if the store knows the topic as [Direct] or as a [WorkQueue], or
// if topic is "", which stands for all.
func (o *Operator) Tail(ctx context.Context, topic string, visit func(Logged) error) (err error) {
	e, shape := o.engine, driver.Topic{}
	if topic != "" {
		if shape, err = o.shapeOf(ctx, topic); errors.Is(err, ErrNotFound) && e.broker != nil {
			shape, err = o.shapeOnBroker(ctx, topic)
		}
	}
	switch {
	case err != nil:
	case e.broker != nil && topic != "" && shape.Kind != driver.Direct && shape.Kind != driver.WorkQueue:
		err = o.listen(ctx, shape, visit)
	case e.store == nil:
		err = fmt.Errorf("a work queue, or all topics at once, can be followed only in a log, so %w", errNoStore)
	default:
		err = o.followLog(ctx, topic, visit)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("tail %s: %w", topic, err)
	}
	return nil
}

func (o *Operator) followLog(ctx context.Context, topic string, visit func(Logged) error) error {
	store := o.engine.store
	if err := o.engine.accepting(); err != nil {
		return err
	}
	log, errLog := store.LogID(ctx)
	head, errHead := store.Head(ctx)
	if err := errors.Join(errLog, errHead); err != nil {
		return err
	}
	follower := follow.Follower{Log: store, Topic: topic, Position: head, Visit: func(page driver.Page) (err error) {
		for i := 0; i < len(page.Entries) && err == nil; i++ {
			err = visit(loggedFrom(log, page.Entries[i].Position, page.Entries[i].Message))
		}
		return err
	}}
	return follower.Follow(ctx)
}

func (o *Operator) listen(ctx context.Context, shape driver.Topic, visit func(Logged) error) error {
	shape.Exchange = Exchange{Name: shape.Exchange.Name, Existing: true}
	sub := driver.Subscription{Topic: shape.Name, Name: envelope.NewID(), Layout: &driver.Layout{Topic: shape, Bindings: []string{"#"}, Broadcast: true}}
	defer o.engine.broker.Remove(context.WithoutCancel(ctx), sub) //nolint:errcheck // the queue also ends with its connection
	in := make(driver.Inbound, driver.Prefetch)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return o.engine.broker.Consume(ctx, sub, in) })
	group.Go(func() (err error) {
		for err == nil {
			select {
			case d := <-in:
				err = visit(loggedFrom(d.Message.Place.Log, d.Message.Place.Position, d.Message))
				d.Ack()
			case <-ctx.Done():
				return nil
			}
		}
		return err
	})
	return group.Wait()
}
