package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/history"
	"github.com/millrace/millrace/internal/relay"
	"github.com/millrace/millrace/internal/rig"
	"github.com/millrace/millrace/internal/shelving"
	"github.com/millrace/millrace/internal/telemetry"
)

// engine collects an app's declarations while fx wires it, and then holds the
// parts that run.
type engine struct {
	log       *slog.Logger
	store     driver.Store // nil if the app has none
	transport driver.Transport
	broker    driver.Broker // the transport, if it is one
	calls     driver.Calls  // likewise
	traces    trace.TracerProvider
	metrics   metric.MeterProvider
	telemetry *telemetry.Telemetry
	passive   bool
	pulling   bool
	rig       *rig.Rig // empty outside a test

	wiring        site // the declaration that fx is finding a dependency for
	claims        map[string]site
	topics        []*Topic // those that the app produces
	subscriptions []*subscription
	procedures    []*answerer
	migrations    []driver.Migrations
	middleware    []message.HandlerMiddleware

	archive   *history.Archive // nil without a store
	consumers []*consumer.Consumer
	relay     *relay.Relay // nil without both a store and a broker

	// stored is set once the store is ready for use, and declared once the
	// transport is too.
	stored, declared atomic.Bool
	// introduced has, by name, the *Topic whose shape the relay or the broker is known to have.
	introduced sync.Map
}

type engineNeeds struct {
	fx.In
	Log       *slog.Logger
	Rig       *rig.Rig             `optional:"true"`
	Passive   passive              `optional:"true"`
	Traces    trace.TracerProvider `optional:"true"`
	Metrics   metric.MeterProvider `optional:"true"`
	Store     driver.Store         `optional:"true"`
	Transport driver.Transport     `optional:"true"`
}

func newEngine(in engineNeeds) (e *engine, err error) {
	if in.Transport == nil {
		return nil, errors.New("the app has no transport: add embedded.Module() or rabbitmq.Module(url)")
	}
	e = &engine{log: in.Log, store: in.Store, transport: in.Transport, traces: in.Traces, metrics: in.Metrics, claims: map[string]site{}}
	e.passive, e.rig = bool(in.Passive), cmp.Or(in.Rig, &rig.Rig{})
	if e.traces == nil {
		e.traces = otel.GetTracerProvider()
	}
	if e.metrics == nil {
		e.metrics = otel.GetMeterProvider()
	}
	e.broker, _ = in.Transport.(driver.Broker)
	if e.broker == nil && e.store == nil {
		return nil, fmt.Errorf("the transport is no broker, so %w", errNoStore)
	}
	if e.calls, _ = in.Transport.(driver.Calls); e.broker != nil && e.store != nil {
		e.transport = shelving.Beside(e.inheriting(), e.store)
	}
	e.telemetry, err = telemetry.New(e.traces, e.metrics, e.transport.System(), e.store != nil)
	return e, err
}

func (e *engine) addTopic(topic *Topic) error {
	if err := topic.check(); err != nil {
		return err
	}
	if !slices.Contains(e.topics, topic) {
		e.topics = append(e.topics, topic)
	}
	return nil
}

// assemble makes the running parts, once every declaration is in.
func (e *engine) assemble(handlers context.Context) {
	if e.store != nil {
		e.archive = &history.Archive{Log: e.store, Broker: e.broker}
		for _, topic := range e.topics {
			e.archive.Produces = append(e.archive.Produces, topic.name)
		}
	}
	env := consumer.Env{
		Store: e.store, Transport: e.transport, Archive: e.archive, Log: e.log, Telemetry: e.telemetry, Suspects: consumer.NewSuspects(),
		Observe: e.rig.Observe,
	}
	for _, sub := range e.subscriptions {
		settings := e.rig.Fit(sub.Settings)
		settings.Middleware = slices.Concat(e.middleware, sub.Middleware)
		for _, settings.Subscription = range sub.Subscription.Split(sub.partitions) {
			sub.consumers = append(sub.consumers, consumer.New(handlers, settings, env))
		}
		e.consumers = append(e.consumers, sub.consumers...)
	}
	e.rig.Consumers = e.consumers
	if e.store != nil && e.broker != nil {
		e.relay = &relay.Relay{Store: e.store, Broker: e.broker, Archive: e.archive, Log: e.log, Telemetry: e.telemetry}
	}
}

var errNotSetUp = failure.Outage(errors.New("the app has not started, or has not yet reached its store or broker"))

// accepting refuses events until the app's own subscriptions cannot miss them.
func (e *engine) accepting() error {
	if e.stored.Load() || e.declared.Load() {
		return nil
	}
	return errNotSetUp
}

// setUp migrates the store and declares the topics and subscriptions. After an
// outage it goes on from where it stopped.
func (e *engine) setUp(ctx context.Context) error {
	if e.store != nil && !e.stored.Load() {
		if err := e.store.Migrate(ctx, e.migrations...); err != nil {
			return err
		}
		if err := e.saveTopics(ctx); err != nil {
			return err
		}
		for _, sub := range e.subscriptions {
			if err := sub.register(ctx); err != nil {
				return fmt.Errorf("subscription %s: %w", sub.Subscription.Queue(), err)
			}
		}
		if err := e.noteTransport(ctx); err != nil {
			return err
		}
		if e.relay != nil && !e.passive {
			if _, err := e.relay.Start(ctx); err != nil {
				return err
			}
		}
		// The relay waits for the broker's queues, so appends need not.
		e.stored.Store(e.broker != nil)
	}
	for _, topic := range e.topics {
		if e.broker == nil {
			break
		}
		if err := e.broker.DeclareTopic(ctx, topic.shape); err != nil {
			return fmt.Errorf("topic %s: %w", topic.name, err)
		}
	}
	for _, sub := range e.subscriptions {
		if err := sub.declare(ctx); err != nil {
			return fmt.Errorf("subscription %s: %w", sub.Subscription.Queue(), err)
		}
	}
	for _, a := range e.procedures {
		if err := e.calls.DeclareProcedure(ctx, a.name); err != nil {
			return fmt.Errorf("procedure %s: %w", a.name, err)
		}
	}
	if e.broker != nil {
		if err := e.broker.Ping(ctx); err != nil {
			return err
		}
	}
	e.declared.Store(true)
	return nil
}

// ready returns what keeps the app from doing all its work, or nil.
func (e *engine) ready(ctx context.Context) error {
	if !e.declared.Load() {
		return errNotSetUp
	}
	for _, c := range e.consumers {
		if err := c.Ready(); err != nil {
			return err
		}
	}
	if e.store != nil {
		if err := e.store.Ping(ctx); err != nil {
			return fmt.Errorf("store: %w", err)
		}
	}
	if e.broker != nil {
		return e.broker.Ping(ctx)
	}
	return nil
}
