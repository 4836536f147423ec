package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/rig"
	"github.com/millrace/millrace/internal/scheduler"
	"github.com/millrace/millrace/internal/telemetry"
)

// AppName is the name that an app was given, as a value in the fx graph.
type AppName string

type chosenLogger struct{ *slog.Logger }

// Logger makes log the app's *slog.Logger. The default is slog.Default(). A line that is
// logged with a traced context gets its trace_id and span_id.
func Logger(log *slog.Logger) fx.Option { return fx.Supply(chosenLogger{log}) }

type passive bool

// Passive makes an app that only operates another service's store, through [Operator].
// It never becomes that store's relay, and fires none of its scheduled events.
func Passive() fx.Option { return fx.Supply(passive(true)) }

// closeGrace is the time that stop hooks get once a stop's context has ended.
const closeGrace = 2 * time.Second

// App is a wired application. It starts once and stops once. Most programs call
// [Run] and never see it.
type App struct {
	name      string
	fx        *fx.App
	engine    *engine
	server    *server // nil without HTTP
	router    *router
	unobserve func() error

	// abort cancels the handlers' contexts, and drain ends the taking of messages.
	abort, drain       context.CancelFunc
	handlers, draining context.Context
	stopped            chan struct{} // closed when consumers and the relay have ended
	served             chan struct{} // closed when the last HTTP request has ended
	failure            atomic.Pointer[error]
	failed             chan struct{}

	started, running atomic.Bool
	stop             sync.Once
}

// New wires an app from a transport, a store, modules and any other fx options. A
// wiring mistake comes back as one line with its place in the source.
func New(name string, options ...fx.Option) (*App, error) { return newApp(caller(), name, options) }

func newApp(at site, name string, options []fx.Option) (*App, error) {
	type choices struct {
		fx.In
		Logger chosenLogger `optional:"true"`
		Rig    *rig.Rig     `optional:"true"`
	}
	app := &App{name: name, stopped: make(chan struct{}), served: make(chan struct{}), failed: make(chan struct{})}
	app.fx = fx.New(
		fx.NopLogger,
		fx.Supply(AppName(name)),
		fx.Provide(
			func(in choices) *slog.Logger {
				return telemetry.Correlate(cmp.Or(in.Logger.Logger, cmp.Or(in.Rig, &rig.Rig{}).Log, slog.Default()))
			},
			func(e *engine) *Publisher { return &Publisher{e} },
			func(e *engine) *Operator { return &Operator{e} },
			newEngine, newDB, http.NewServeMux,
		),
		// As the first module, its hook runs before those of users, who can then
		// use the store and publish in theirs.
		fx.Module("millrace", fx.Invoke(func(e *engine, lifecycle fx.Lifecycle) {
			app.engine = e
			lifecycle.Append(fx.StartHook(app.firstSetUp))
		})),
		fx.Options(options...),
		fx.Invoke(app.addServer),
	)
	if err := app.fx.Err(); err != nil {
		if app.engine != nil {
			at = cmp.Or(app.engine.wiring, at)
		}
		return nil, shorten(err, at)
	}
	root := app.engine.rig.Clock.Into(context.Background())
	app.handlers, app.abort = context.WithCancel(root)
	app.draining, app.drain = context.WithCancel(root)
	app.engine.assemble(app.handlers)
	return app, nil
}

// firstSetUp fails the start on a mistake. An outage is left to [App.work].
func (a *App) firstSetUp(ctx context.Context) error {
	if err := a.engine.setUp(ctx); !failure.IsOutage(err) || ctx.Err() != nil {
		return err
	}
	return nil
}

// Start migrates the store, declares the subscriptions, runs the start hooks, and
// begins to consume and to serve HTTP. If the broker or the store is down, it
// succeeds all the same, and the app is not ready until they are up.
func (a *App) Start(ctx context.Context) error {
	return a.start(ctx, func(context.Context) error { return nil })
}

// start calls beforeWork once the start hooks have run.
func (a *App) start(ctx context.Context, beforeWork func(context.Context) error) (err error) {
	if file := os.Getenv(catalog.EnvFile); file != "" {
		return cmp.Or(a.describe(ctx, file, os.Getenv(catalog.EnvApply) != ""), errDescribed)
	}
	if a.started.Swap(true) {
		return errors.New("the app has been started before")
	}
	if err := a.fx.Start(ctx); err != nil {
		return err
	}
	if err := beforeWork(ctx); err != nil {
		return errors.Join(err, a.fx.Stop(ctx))
	}
	if a.unobserve, err = a.engine.telemetry.Observe(a.readings); err != nil {
		return errors.Join(err, a.fx.Stop(ctx))
	}
	if a.router, err = startRouter(a.engine, a.stopped); err != nil {
		return errors.Join(err, a.fx.Stop(ctx))
	}
	a.running.Store(true)
	go a.work()
	if a.server != nil {
		if err := a.server.start(ctx, a.fail); err != nil {
			return errors.Join(err, a.Stop(ctx))
		}
	}
	a.engine.log.InfoContext(ctx, "started", "app", a.name, "subscriptions", len(a.engine.consumers))
	return nil
}

// work finishes the set-up, and runs the consumers and the relay until the drain.
func (a *App) work() {
	defer close(a.stopped)
	e := a.engine
	if !e.declared.Load() {
		var err error
		_ = again.Until(a.draining, e.log, "set up", func() error {
			if err = e.setUp(a.draining); failure.IsOutage(err) {
				return err
			}
			return nil
		})
		if err != nil {
			if a.draining.Err() == nil {
				a.fail(err)
			}
			return
		}
		e.log.Info("set up")
	}

	// The relay outlasts the rest, to send what the last requests and handlers emit.
	var consumers, relay sync.WaitGroup
	relaying, stopRelay := context.WithCancel(context.Background())
	if e.relay != nil && !e.passive {
		relay.Go(func() { e.relay.Run(relaying) })
	}
	a.runSubscriptions(&consumers)
	if e.store != nil {
		consumers.Go(func() { consumer.Watch(a.draining, e.store, e.consumers) })
	}
	for _, procedure := range e.procedures {
		consumers.Go(func() { procedure.run(a.draining, a.handlers, e) })
	}
	if e.store != nil && !e.passive {
		consumers.Go(func() { scheduler.Run(a.draining, e.store, e.log) })
	}
	<-a.served
	consumers.Wait()
	stopRelay()
	relay.Wait()
}

// fail records that the app cannot go on.
func (a *App) fail(err error) {
	if a.failure.CompareAndSwap(nil, &err) {
		a.engine.log.Error("the app cannot go on", "error", err)
		close(a.failed)
	}
}

// Ready returns nil if the app has started, its subscriptions exist, and its store
// and broker can be reached. Otherwise it returns the reason.
func (a *App) Ready(ctx context.Context) error {
	if err := a.failure.Load(); err != nil {
		return *err
	}
	if !a.running.Load() {
		return errors.New("the app is not running")
	}
	return a.engine.ready(ctx)
}

// Stop takes no more requests or messages, lets the running ones finish, and runs
// the stop hooks. If ctx ends first, the handlers are cancelled; their messages
// come again at the next start, with no attempt counted.
func (a *App) Stop(ctx context.Context) (err error) {
	if a.router == nil {
		return nil
	}
	a.stop.Do(func() {
		a.running.Store(false)
		closing, cancel := again.Linger(ctx, closeGrace)
		defer cancel()
		defer a.abort()
		defer context.AfterFunc(ctx, a.abort)()

		a.drain()
		if a.server != nil {
			err = a.server.stop(ctx)
		}
		close(a.served)
		select {
		case <-a.stopped:
			err = errors.Join(err, a.router.close())
		case <-closing.Done():
			err = errors.Join(err, errors.New("a handler ignored its context and is still running"))
		}
		if ctx.Err() != nil {
			err = errors.Join(err, fmt.Errorf("the stop was cut short: %w", ctx.Err()))
		}
		hooks, cancel := again.Linger(closing, closeGrace)
		defer cancel()
		err = errors.Join(err, a.unobserve(), a.fx.Stop(hooks))
		a.engine.log.InfoContext(ctx, "stopped", "app", a.name)
	})
	return err
}
