package framework

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/fx"

	"github.com/millrace/millrace/internal/handling"
	"github.com/millrace/millrace/internal/roundtrip"
)

// ProcessOption is a [Step], [StepBy] or [OnDeadline] of a process, or a setting of
// [Subscribe], such as [Retry], which applies to all of its subscriptions.
type ProcessOption interface{ addTo(*process) error }

// Process declares a process manager: a state of type P for each key, which reacts to
// the events of several topics and to deadlines.
//
//	Process[progress]("fulfilment",
//		Step(orders.Topic, (*service).placed),
//		Step(stock.Topic, (*service).rejected),
//		OnDeadline("payment", (*service).overdue),
//	)
//
// A step is a handler as from [OnTx]. The state, the deadlines, the events that it
// emits and the mark that its event is handled commit together. Steps of one key never
// overlap, in whichever topics and replicas they begin.
//
// Only the events of one topic are in order. So any step may be the first of its key,
// and finds the zero P then. After [Instance.Finish] no step of that key runs again.
//
// The state is kept as JSON, and a type that JSON would lose part of is a wiring error.
// The name is that of the process's subscription to each topic, and never changes.
func Process[P any](name string, options ...ProcessOption) fx.Option {
	p := &process{name: name, state: reflect.TypeFor[P](), handlers: map[*Topic][]SubscribeOption{}, deadlines: newDeadlineTopic(name)}
	at := caller()
	place := func(err error) error {
		if err == nil {
			return nil
		}
		return at.errorf("process %q: %w", name, err)
	}
	if err := p.define(options); err != nil {
		return fx.Error(place(err))
	}
	p.settings = append(p.settings, withService(at, false, func(sub *subscription, _ AppName) error {
		sub.process = name
		return nil
	}))
	wiring := []fx.Option{fx.Invoke(func(e *engine) error { return place(e.addProcess(p, at)) })}
	for _, topic := range p.topics {
		wiring = append(wiring, subscribe(at, topic, name, slices.Concat(p.settings, p.handlers[topic])))
	}
	if handlers := p.handlers[p.deadlines]; len(handlers) > 0 {
		wiring = append(wiring, subscribe(at, p.deadlines, "deadlines", slices.Concat(p.settings, handlers, []SubscribeOption{unknownDeadline(at)})))
	}
	return fx.Options(wiring...)
}

// process is a declaration. Apps share it, so it does not change once it is defined.
type process struct {
	name     string
	state    reflect.Type
	topics   []*Topic
	handlers map[*Topic][]SubscribeOption
	settings []SubscribeOption
	// deadlines is the process's own topic, with an event type for each deadline.
	deadlines *Topic
}

func (p *process) define(options []ProcessOption) error {
	if err := checkName(p.name, "_-"); err != nil {
		return err
	}
	for _, option := range options {
		if option == nil {
			continue
		}
		if err := option.addTo(p); err != nil {
			return err
		}
	}
	if len(p.topics) == 0 {
		return errors.New("it has no step: add framework.Step")
	}
	return roundtrip.Check(p.state)
}

func (e *engine) addProcess(p *process, at site) error {
	if e.store == nil {
		return errNoStore
	}
	if err := e.claim("process "+p.name, at); err != nil || len(p.deadlines.types) == 0 {
		return err
	}
	return e.addTopic(p.deadlines)
}

func (o SubscribeOption) addTo(p *process) error { //nolint:unparam // it implements ProcessOption
	p.settings = append(p.settings, o)
	return nil
}

// stepOption is a handler for a state type, declared at a site.
type stepOption struct {
	at    site
	state reflect.Type
	add   func(*process) error
}

func (o stepOption) addTo(p *process) error {
	err := fmt.Errorf("its state is %s, and this handler takes an Instance of %s", p.state, o.state)
	if o.state == p.state {
		err = o.add(p)
	}
	if err != nil {
		return o.at.errorf("process %q: %w", p.name, err)
	}
	return nil
}

// Step makes a [Process] react to a topic's events of type E, with a method of the
// service S. The event's key picks the instance: its stream's id, or its EventKey. An
// event without one is poisoned.
//
// To emit events or run SQL, the method passes its context to a [Publisher], a
// [Repository] or the [DB]. It must wait for nothing but the database.
func Step[S, P any, E Event](topic *Topic, method func(S, context.Context, *Instance[P], E) error) ProcessOption {
	return newStep(caller(), topic, method == nil, method, func(ctx context.Context, event E) (string, error) {
		key := handling.From(ctx).Message.Key
		if keyed, ok := withMethods(&event).(Keyed); ok && key == "" {
			key = keyed.EventKey() // another program has sent it, without the header
		}
		if key == "" {
			return "", Permanent(errors.New("the event has no key; give it an EventKey, or use StepBy"))
		}
		return key, nil
	})
}

// StepBy is [Step] for an event whose own key is not that of the process, such as a
// payment that names its order. If key returns "", the event is skipped. Events keep
// their order only if their own keys are the same.
func StepBy[S, P any, E Event](topic *Topic, key func(E) string, method func(S, context.Context, *Instance[P], E) error) ProcessOption {
	return newStep(caller(), topic, key == nil || method == nil, method, func(_ context.Context, event E) (string, error) { return key(event), nil })
}

func newStep[S, P any, E Event](at site, topic *Topic, missing bool, method func(S, context.Context, *Instance[P], E) error,
	keyOf func(context.Context, E) (string, error),
) ProcessOption {
	return stepOption{at, reflect.TypeFor[P](), func(p *process) error {
		if err := topic.check(); err != nil {
			return err
		}
		if !slices.Contains(p.topics, topic) {
			p.topics = append(p.topics, topic)
		}
		p.handlers[topic] = append(p.handlers[topic], withService(at, missing, func(sub *subscription, service S) error {
			name, err := topic.nameOf(reflect.TypeFor[E]())
			if err != nil {
				return err
			}
			return sub.setHandler(name, handlerOf(topic, true, func(ctx context.Context, _ Tx, event E) error {
				key, err := keyOf(ctx, event)
				if key == "" {
					return err
				}
				return runStep(ctx, sub.engine, p, key, func(instance *Instance[P]) error { return method(service, ctx, instance, event) })
			}))
		}))
		return nil
	}}
}
