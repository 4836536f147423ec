package framework

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
)

// Direct is [Fanout] for a topic on which a subscription gets the events whose routing
// key it names with [Bind]. An event's routing key is its type, unless it is [Routed].
func Direct(name string, events ...Event) *Topic {
	return declareTopic(caller(), driver.Direct, name, events)
}

// Wildcard is [Direct] with patterns, as on RabbitMQ's topic exchange. A routing key is
// words between dots. In a pattern, * stands for one word and # for any number.
func Wildcard(name string, events ...Event) *Topic {
	return declareTopic(caller(), driver.Wildcard, name, events)
}

// WorkQueue is [Fanout] for one durable queue of that name, with no exchange. Each job
// goes to one of the workers that [Subscribe], and waits if there is none yet.
//
// Workers are [Unordered], and take no more jobs than their [Concurrency]. A job of a
// type that its worker has no handler for is poisoned, since nobody else would do it.
func WorkQueue(name string, jobs ...Event) *Topic {
	return declareTopic(caller(), driver.WorkQueue, name, jobs)
}

// Bind gives a subscription its routing keys on a [Direct] topic, or its patterns on a
// [Wildcard]. An app with a store unbinds those that it no longer lists.
func Bind(keys ...string) SubscribeOption {
	valid := len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return key != "" && !isID(key) })
	return setting(caller(), valid, "Bind needs keys of text, of up to 255 bytes each", func(s *subscription) {
		s.layout.Bindings = append(s.layout.Bindings, keys...)
	})
}

// Broadcast gives every running process each event, as for dropping a cache. The queue is
// the process's own and ends with its connection, so what is sent meanwhile is missed.
//
// It needs no store, and has no [OnTx]. By default it handles one event at a time, and
// retries a failed one twice within a second before it poisons it. That can be discarded,
// but not redriven.
func Broadcast() SubscribeOption {
	return setting(caller(), true, "", func(s *subscription) { s.layout.Broadcast = true })
}

// place works out where on a broker the subscription is, once all its options have been applied.
func (s *subscription) place(at site) error {
	l, usual := &s.layout, s.Subscription.Queue()
	kind, custom := l.Topic.Kind, !reflect.ValueOf(l.Queue).IsZero()
	switch {
	case kind == driver.WorkQueue && (custom || l.Broadcast):
		return errors.New("workers share the topic's queue: describe that with Topic.WithQueue, and use no Broadcast")
	case !kind.Routed() && len(l.Bindings) > 0:
		return errors.New("its topic does not route by key, so it takes no Bind")
	case l.Queue.Existing && len(l.Bindings) > 0:
		return errors.New("an Existing queue is bound by its owner, so it takes no Bind")
	case kind.Routed() && len(l.Bindings) == 0 && !l.Queue.Existing:
		return errors.New("it would get nothing: name its routing keys with framework.Bind")
	case l.Broadcast && custom:
		return errors.New("a Broadcast's queue is named by the broker, so it takes no UseQueue")
	case l.Broadcast && slices.ContainsFunc(slices.Collect(maps.Values(s.Handlers)), func(h *consumer.Handler) bool { return h.Transactional }):
		return errors.New("a Broadcast runs in every process, so its handlers cannot take effect once: use On")
	case l.Queue.Existing && s.partitions > 0:
		return errors.New("an Existing queue cannot have partitions")
	}
	if kind == driver.WorkQueue {
		l.Queue, l.Prefetch = l.Topic.Queue, s.Concurrency
	}
	if kind == driver.WorkQueue || l.Broadcast {
		s.Subscription.Ordered = false
	}
	if !reflect.DeepEqual(*l, s.Subscription.Shape()) {
		s.Subscription.Layout = l
	}
	if s.fromBeginning && !s.Subscription.HasHistory() {
		return errors.New("history needs a Fanout, and a queue that is neither Existing nor has Arguments")
	}
	if queue := s.Subscription.Queue(); queue != usual {
		if err := s.engine.claim("subscription "+queue, at); err != nil {
			return fmt.Errorf("queue %s: %w", queue, err)
		}
	}
	return nil
}

// retire notes the bindings that an earlier build had and this one has not.
func (s *subscription) retire(old driver.Subscription) {
	if l := &s.layout; old.Layout != nil && len(l.Bindings) > 0 {
		former := slices.Concat(old.Layout.Retired, old.Layout.Bindings)
		l.Retired = slices.DeleteFunc(former, func(key string) bool { return slices.Contains(l.Bindings, key) })
	}
}
