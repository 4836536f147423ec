package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/handling"
)

// On handles the events of type E with a method of the service S, which fx
// provides: On((*Notifier).Paid). The handler holds no transaction, so it may be
// slow. If the process dies just after it succeeds, it runs again.
func On[S any, E Event](method func(S, context.Context, E) error) SubscribeOption {
	return typed(caller(), false, method == nil, func(service S, ctx context.Context, _ Tx, event E) error {
		return method(service, ctx, event)
	})
}

// OnTx is [On] for a handler that works in the store. Its SQL, the events that it
// emits and the mark that the message is handled commit together, so it takes
// effect once. As in [DB.Transact], it must wait for nothing but the database.
func OnTx[S any, E Event](method func(S, context.Context, Tx, E) error) SubscribeOption {
	return typed(caller(), true, method == nil, method)
}

// OnFunc is [On] for a function that needs no service.
func OnFunc[E Event](handle func(context.Context, E) error) SubscribeOption {
	return typed(caller(), false, handle == nil, func(_ AppName, ctx context.Context, _ Tx, event E) error { return handle(ctx, event) })
}

// OnTxFunc is [OnTx] for a function that needs no service.
func OnTxFunc[E Event](handle func(context.Context, Tx, E) error) SubscribeOption {
	return typed(caller(), true, handle == nil, func(_ AppName, ctx context.Context, tx Tx, event E) error { return handle(ctx, tx, event) })
}

func typed[S any, E Event](at site, transactional, missing bool, method func(S, context.Context, Tx, E) error) SubscribeOption {
	return withService(at, missing, func(sub *subscription, service S) error {
		name, err := sub.topic.nameOf(reflect.TypeFor[E]())
		if err != nil {
			return err
		}
		return sub.setHandler(name, handlerOf(sub.topic, transactional, func(ctx context.Context, tx Tx, event E) error {
			return method(service, ctx, tx, event)
		}))
	})
}

// handlerOf returns the handler for a type that a topic decodes as E.
func handlerOf[E any](topic *Topic, transactional bool, run func(context.Context, Tx, E) error) *consumer.Handler {
	return &consumer.Handler{
		Transactional: transactional,
		Decode: func(attempt *handling.Attempt, body []byte) (any, error) {
			return topic.received(attempt.Message, body)
		},
		Run: func(ctx context.Context, tx Tx, inputs []any) error { return run(ctx, tx, *inputs[0].(*E)) },
	}
}

func (s *subscription) setHandler(eventType string, handler *consumer.Handler) error {
	switch {
	case s.Handlers[eventType] != nil:
		return fmt.Errorf("it has two handlers for %s; give each a subscription of its own", eventType)
	case handler.Transactional && s.engine.store == nil:
		return fmt.Errorf("OnTx: %w", errNoStore)
	}
	s.Handlers[eventType] = handler
	return nil
}

// OnMessage handles, with a method of the service S, every message that has no
// typed handler in the subscription. The message's metadata has its headers, its
// type as "cloudEvents_type" and its key as "cloudEvents_partitionkey".
func OnMessage[S any](method func(S, *message.Message) error) SubscribeOption {
	return withService(caller(), method == nil, func(sub *subscription, service S) error {
		return sub.setFallback(func(msg *message.Message) error { return method(service, msg) })
	})
}

// Raw is [OnMessage] for a Watermill handler that needs no service.
func Raw(handler message.NoPublishHandlerFunc) SubscribeOption {
	return withService(caller(), handler == nil, func(sub *subscription, _ AppName) error {
		return sub.setFallback(handler)
	})
}

// Forward is [Raw] for a Watermill handler that returns messages, which are
// published to a topic. One without a type or a key in its metadata gets that of
// the message being handled. Each gets a new id, the same on every attempt, since
// copies of a Watermill message share theirs.
func Forward(to *Topic, handler message.HandlerFunc) SubscribeOption {
	return withService(caller(), handler == nil, func(sub *subscription, e *engine) error {
		if err := e.addTopic(to); err != nil {
			return err
		}
		return sub.setFallback(func(msg *message.Message) error {
			ctx := msg.Context()
			produced, err := handler(msg)
			if err != nil {
				return err
			}
			messages := make([]driver.Message, len(produced))
			for i, out := range produced {
				messages[i] = forwarded(to, handling.From(ctx), i, out)
				if err := to.address(&messages[i], cmp.Or(out.Metadata[driver.HeaderRoute], messages[i].Type)); err != nil {
					return Permanent(err)
				}
			}
			return e.send(ctx, nil, driver.Append{Messages: messages})
		})
	})
}

func forwarded(to *Topic, attempt *handling.Attempt, index int, out *message.Message) driver.Message {
	cause := attempt.Message
	id := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %s %d %s", cause.Topic, attempt.Subscription, index, cause.ID))
	m := driver.Message{
		ID: id.String(), Topic: to.name, Body: out.Payload, Headers: map[string]string{},
		Type: cmp.Or(out.Metadata[envelope.Type], cause.Type), Key: cmp.Or(out.Metadata[envelope.Key], cause.Key),
	}
	for name, value := range out.Metadata {
		if !isReservedHeader(name) {
			m.Headers[name] = value
		}
	}
	for _, name := range [...]string{envelope.ContentType, envelope.ContentEncoding} {
		if value := out.Metadata[name]; value != "" {
			m.Headers[name] = value
		}
	}
	// The version goes with the type.
	if version := out.Metadata[headerEventVersion]; version != "" {
		m.Headers[headerEventVersion] = version
	} else if version := cause.Headers[headerEventVersion]; version != "" && out.Metadata[envelope.Type] == "" {
		m.Headers[headerEventVersion] = version
	}
	return m
}

func (s *subscription) setFallback(handler message.NoPublishHandlerFunc) error {
	if s.Fallback != nil {
		return errors.New("it has two handlers for raw messages")
	}
	s.Fallback = &consumer.Handler{Run: func(_ context.Context, _ Tx, inputs []any) error { return handler(inputs[0].(*message.Message)) }}
	return nil
}

// withService is an option that needs a value from the fx graph.
func withService[S any](at site, missing bool, apply func(*subscription, S) error) SubscribeOption {
	return SubscribeOption{wire: func(queue string) fx.Option {
		return needing(at, func(e *engine, service S) error {
			err := errors.New("the handler is nil")
			if !missing {
				err = apply(e.subscription(queue), service)
			}
			if err != nil {
				return at.errorf("subscription %s: %w", queue, err)
			}
			return nil
		})
	}}
}
