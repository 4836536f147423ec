package framework

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/failure"
)

// SubscribeOption is a handler or a setting of a subscription.
type SubscribeOption struct{ wire func(queue string) fx.Option }

// Subscribe declares a subscription: one name, one queue, and a handler for each
// type of event that it wants. It gets every event of the topic from its first
// start on, also those published while it is down, and skips the types that have
// no handler.
//
// Events with the same key reach their handlers one at a time and in order, even
// when one fails, so types that must stay in order share a subscription.
//
// The name identifies the queue and the inbox, so it changes only with [Operator.Rename]. It has up to
// 100 letters, digits, dashes and underscores.
func Subscribe(topic *Topic, name string, options ...SubscribeOption) fx.Option {
	return subscribe(caller(), topic, name, options)
}

func subscribe(at site, topic *Topic, name string, options []SubscribeOption) fx.Option {
	if err := topic.check(); err != nil {
		return fx.Error(at.wrap(err))
	}
	sub := driver.Subscription{Topic: topic.name, Name: name, Ordered: true}
	step := func(do func(*engine) error) fx.Option {
		return fx.Invoke(func(e *engine) error {
			if err := do(e); err != nil {
				return at.errorf("subscription %s: %w", sub.Queue(), err)
			}
			return nil
		})
	}
	steps := []fx.Option{step(func(e *engine) error { return e.addSubscription(topic, sub, at) })}
	for _, option := range options {
		if option.wire != nil {
			steps = append(steps, option.wire(sub.Queue()))
		}
	}
	return fx.Options(append(steps, step(func(e *engine) error { return e.subscription(sub.Queue()).complete(at) }))...)
}

// subscription is a declaration as one app has wired it.
type subscription struct {
	consumer.Settings
	engine        *engine
	topic         *Topic
	partitions    int // 0 if it is not split
	fromBeginning bool
	layout        driver.Layout
	// process names the Process that it belongs to, if any.
	process string
	// newcomer means that the store had not heard of it before this start.
	newcomer bool
	// consumers has one for each partition, once the app is wired.
	consumers []*consumer.Consumer
}

func (e *engine) addSubscription(topic *Topic, sub driver.Subscription, at site) error {
	if err := checkSubscriptionName(sub.Name); err != nil {
		return err
	}
	if err := e.claim("subscription "+sub.Queue(), at); err != nil {
		return err
	}
	e.subscriptions = append(e.subscriptions, &subscription{engine: e, topic: topic, layout: driver.Layout{Topic: topic.shape}, Settings: consumer.Settings{
		Subscription: sub,
		Handlers:     map[string]*consumer.Handler{},
		Timeout:      30 * time.Second,
		ProbeEvery:   5 * time.Second,
		Remember:     14 * 24 * time.Hour,
	}})
	return nil
}

// subscription returns the one that is being wired, by its topic, a dot and its name.
func (e *engine) subscription(id string) *subscription {
	return e.subscriptions[slices.IndexFunc(e.subscriptions, func(s *subscription) bool { return s.Subscription.Topic+"."+s.Subscription.Name == id })]
}

// complete checks the subscription once all its options have been applied.
func (s *subscription) complete(at site) error {
	concurrency, retry := 64, failure.Policy{Attempts: 30, First: time.Second, Most: 15 * time.Minute}
	if s.layout.Broadcast {
		concurrency, retry = 1, failure.Policy{Attempts: 3, First: 100 * time.Millisecond, Most: time.Second}
	}
	s.Concurrency, s.Retry = cmp.Or(s.Concurrency, concurrency), cmp.Or(s.Retry, retry)
	s.Subscription.CountDeaths = s.engine.store == nil && !s.layout.Broadcast
	if err := s.place(at); err != nil {
		return err
	}
	s.findKeys()
	switch {
	case s.DefaultType != "" && s.Handlers[s.DefaultType] == nil && s.Fallback == nil:
		return fmt.Errorf("it has no handler for its DefaultType %s", s.DefaultType)
	case len(s.Handlers) == 0 && s.Fallback == nil:
		return errors.New("it has no handler: add framework.On or framework.OnTx")
	case s.Subscription.Ordered && s.engine.store == nil:
		return errors.New("keeping order needs a store: add sqlite.Module(path) or postgres.Module(url), or declare it framework.Unordered()")
	case !s.Subscription.Ordered && (s.fromBeginning || s.partitions > 0):
		return errors.New("an Unordered subscription can have neither history nor partitions")
	case s.Reset != nil && s.partitions > 0:
		return errors.New("a projection cannot have partitions")
	case s.Reset != nil && (s.Fallback != nil || slices.ContainsFunc(slices.Collect(maps.Values(s.Handlers)), func(h *consumer.Handler) bool { return !h.Transactional })):
		return errors.New("a projection's handlers work in the store: use OnTx or OnBatch")
	}
	return nil
}
