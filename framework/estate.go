package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/relay"
)

// Exchange describes an exchange that has another name or other settings than Millrace
// would give it, usually because other programs use it too.
type Exchange = driver.Exchange

// Queue is [Exchange] for a queue. If it is Existing and the app has a store, retries and
// poison are kept there, so the app needs no permission but to read that queue.
type Queue = driver.Queue

// WithExchange returns the topic with its exchange described. The embedded transport has none.
func (t Topic) WithExchange(exchange Exchange) *Topic {
	err := checkDescribed(exchange.Name, exchange.Existing, exchange.Transient, exchange.Arguments)
	if t.shape.Kind == driver.WorkQueue {
		err = errors.New("a work queue has no exchange")
	}
	exchange.Arguments = maps.Clone(exchange.Arguments)
	t.shape.Exchange = exchange
	return t.refuse(caller(), err)
}

// WithQueue returns a [WorkQueue] with its queue described.
func (t Topic) WithQueue(queue Queue) *Topic {
	err := checkDescribed(queue.Name, queue.Existing, queue.Classic, queue.Arguments)
	if t.shape.Kind != driver.WorkQueue {
		err = errors.New("only a work queue has a queue of its own; give a subscription framework.UseQueue")
	}
	queue.Name, queue.Arguments = cmp.Or(queue.Name, t.name), maps.Clone(queue.Arguments)
	t.shape.Queue = queue
	return t.refuse(caller(), err)
}

// UseQueue describes a subscription's queue. A name given here is also the one that
// operators use, and that the store keeps its inbox under.
func UseQueue(queue Queue) SubscribeOption {
	return withService(caller(), false, func(s *subscription, _ AppName) error {
		s.layout.Queue, s.layout.Queue.Arguments = queue, maps.Clone(queue.Arguments)
		return checkDescribed(queue.Name, queue.Existing, queue.Classic, queue.Arguments)
	})
}

func checkDescribed(name string, existing, shaped bool, arguments map[string]any) error {
	switch {
	case !isText(name) || len(url.QueryEscape(name)) > 2*maxName: // it becomes part of other names, a file's among them
		return fmt.Errorf("the name must be text of up to %d bytes, in which a special character counts as three", 2*maxName)
	case strings.HasPrefix(name, reservedPrefix) || strings.HasPrefix(name, "amq.") && !existing:
		return errors.New(`names that start with "millrace." are reserved, and those with "amq." can only be Existing`)
	case existing && (shaped || len(arguments) > 0):
		return errors.New("what is Existing is not declared, so it takes nothing but a name")
	}
	for name, value := range arguments {
		switch value.(type) {
		case string, bool, int, int32, int64:
			if err := checkID("argument", name); err != nil {
				return err
			}
		default:
			return fmt.Errorf("the argument %s is a %T; it must be a string, a bool or an int", name, value)
		}
	}
	return nil
}

// saveTopics tells the store, and so any relay of it, the shapes of the app's topics.
func (e *engine) saveTopics(ctx context.Context) error {
	for i, topic := range e.ownTopics() {
		err := relay.SaveTopic(ctx, e.store, topic.shape, i < len(e.topics))
		if err == nil && e.broker == nil && topic.shape.Kind == driver.WorkQueue {
			err = relay.NoteJobs(ctx, e.store, topic.shape.Queue.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ownTopics returns the topics that the app produces, and then those that it subscribes to.
func (e *engine) ownTopics() []*Topic {
	topics := slices.Clone(e.topics)
	for _, sub := range e.subscriptions {
		if !slices.Contains(topics, sub.topic) {
			topics = append(topics, sub.topic)
		}
	}
	return topics
}

// introduce makes sure that whoever sends a topic's events knows its shape.
func (e *engine) introduce(ctx context.Context, topic *Topic) (err error) {
	if known, ok := e.introduced.Load(topic.name); ok && (known == topic || reflect.DeepEqual(known.(*Topic).shape, topic.shape)) {
		return nil
	}
	if err := e.accepting(); err != nil {
		return err
	}
	if e.store == nil {
		err = e.broker.DeclareTopic(ctx, topic.shape)
	} else {
		// A write from here could wait for the caller's own transaction.
		var saved relay.Saved
		if saved, err = relay.LoadTopic(ctx, e.store, topic.name); err == nil && !relay.Same(saved.Topic, topic.shape) {
			err = errors.New("the store does not know it in this shape: add framework.Produces for it to the app")
		}
	}
	if err == nil {
		e.introduced.Store(topic.name, topic)
	}
	return err
}
