package consumer

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/breaker"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/ordering"
	"github.com/millrace/millrace/internal/wake"
)

// Consumer runs one subscription.
type Consumer struct {
	Settings
	env      Env
	log      *slog.Logger
	shape    driver.Layout
	brokered bool
	inbox    driver.Inbox // nil without a store, and for a broadcast
	holds    driver.Holds // nil unless the subscription is ordered

	gate     *ordering.Gate[*job]
	breaker  *breaker.Breaker
	pause    pause
	batchers map[*Handler]*batcher
	// toRouter carries what the gate lets through.
	toRouter chan *message.Message
	// handlers is the parent of every handler's context. It outlives a drain.
	handlers context.Context
	clock    *clock.Clock
	tally    tally
	// sleepers has as its keys the *time.Time of each retry that waits in memory.
	sleepers sync.Map

	// registration is the store's as last read, and registered fires when it is read.
	registration atomic.Pointer[driver.Registration]
	registered   wake.Signal

	down     atomic.Pointer[error]
	current  atomic.Pointer[shift]
	progress atomic.Pointer[time.Time]
}

// New returns a consumer whose handlers are cancelled when handlers ends.
func New(handlers context.Context, settings Settings, env Env) *Consumer {
	c := &Consumer{
		Settings: settings,
		env:      env,
		shape:    settings.Subscription.Shape(),
		log:      env.Log.With("subscription", settings.Subscription.Queue()),
		gate:     ordering.New[*job](settings.Concurrency),
		toRouter: make(chan *message.Message, settings.Concurrency),
		handlers: handlers,
		clock:    clock.From(handlers),
		batchers: map[*Handler]*batcher{},
	}
	c.breaker = &breaker.Breaker{Threshold: settings.BreakAfter, LongestWait: settings.ProbeEvery, OnChange: c.logBreaker, Clock: c.clock}
	_, c.brokered = env.Transport.(driver.Broker)
	c.tally.quota.Store(math.MaxInt64)
	if env.Store != nil && !c.shape.Broadcast {
		c.inbox = env.Store.Inbox(settings.Subscription.Whole().Queue())
	}
	if settings.Subscription.Ordered {
		c.holds = env.Store.Holds(settings.Subscription.Whole().Queue())
	}
	for _, handler := range settings.Handlers {
		c.batchers[handler] = &batcher{}
	}
	c.registration.Store(&driver.Registration{})
	c.pause.elsewhere = settings.Subscription.Part.Of > 1
	return c
}

func (c *Consumer) logBreaker(open bool, cause error) {
	if open {
		c.log.Warn("a dependency is down; messages wait and use up no attempts", "error", failure.Cause(cause))
	} else {
		c.log.Info("the dependency is back")
	}
}

// Ready returns why the subscription is cut off from its transport, or nil.
func (c *Consumer) Ready() error {
	if err := c.down.Load(); err != nil {
		return fmt.Errorf("subscription %s: %w", c.Subscription.Queue(), *err)
	}
	return nil
}

// BreakerOpen reports whether an outage is keeping messages back.
func (c *Consumer) BreakerOpen() bool { return c.breaker.Wait() > 0 }

// Wake says that a held line has changed.
func (c *Consumer) Wake() {
	if s := c.current.Load(); s != nil {
		s.retries.Wake()
	}
}

// Run consumes until ctx ends, and returns once the running handlers have
// finished. The router that the consumer was added to must be running, and with a store, [Watch].
func (c *Consumer) Run(ctx context.Context) {
	if c.env.Store != nil {
		_ = again.Until(ctx, c.log, "read the subscription's state", func() error { return c.Refresh(ctx) })
	}
	for {
		unpaused, ok := c.pause.await(ctx)
		if !ok {
			return
		}
		_ = again.Until(unpaused, c.log, "run the subscription", func() error {
			if c.holds == nil {
				return c.work(unpaused)
			}
			return c.env.Store.Exclusive(unpaused, c.Subscription.Queue(), c.work)
		})
	}
}
