package consumer

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/wake"
)

// pausePoll bounds the time until a pause from another process takes effect.
const pausePoll = time.Second

// pause is the switch that an operator turns on, as does a replica taking a partition.
type pause struct {
	// syncing keeps a stale read of the store from undoing a newer local change.
	syncing sync.Mutex
	changed wake.Signal

	mu                sync.Mutex
	paused, elsewhere bool
	end               context.CancelFunc
}

// await waits until the switch is off, and returns a context that ends when it is
// next turned on. It returns false once ctx has ended.
func (p *pause) await(ctx context.Context) (context.Context, bool) {
	for ctx.Err() == nil {
		p.mu.Lock()
		changed := p.changed.Next()
		if !p.paused && !p.elsewhere {
			defer p.mu.Unlock()
			ctx, p.end = context.WithCancel(ctx)
			return ctx, true
		}
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, false
}

// SetPaused stops or resumes consuming in this process. Running handlers finish.
func (c *Consumer) SetPaused(paused bool) {
	c.pause.syncing.Lock()
	defer c.pause.syncing.Unlock()
	c.switchPause(paused)
}

func (c *Consumer) switchPause(paused bool) {
	if c.pause.set(&c.pause.paused, paused) {
		c.log.Info("the subscription's pause has changed", "paused", paused)
	}
}

// Assign says whether this replica is the one to run the consumer's partition.
func (c *Consumer) Assign(here bool) {
	if c.pause.set(&c.pause.elsewhere, !here) {
		c.log.Info("the partition's place has changed", "here", here)
	}
}

// set changes one of the reasons not to run, and reports whether that is news.
func (p *pause) set(reason *bool, on bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if *reason == on {
		return false
	}
	*reason = on
	if p.changed.Fire(); on && p.end != nil {
		p.end()
	}
	return true
}

// Paused reports whether this process has the subscription paused.
func (c *Consumer) Paused() bool {
	c.pause.mu.Lock()
	defer c.pause.mu.Unlock()
	return c.pause.paused
}

// Watch passes on to an app's consumers what operators in other processes ask, until ctx ends.
func Watch(ctx context.Context, store driver.Store, consumers []*Consumer) {
	for len(consumers) > 0 && again.Sleep(ctx, again.Tick(pausePoll), nil) {
		_ = refresh(ctx, store, consumers...) // during an outage the last state holds
	}
}

// Refresh reads what operators have asked of the subscription.
func (c *Consumer) Refresh(ctx context.Context) error { return refresh(ctx, c.env.Store, c) }

func refresh(ctx context.Context, store driver.Store, consumers ...*Consumer) error {
	for _, c := range consumers {
		c.pause.syncing.Lock()
		defer c.pause.syncing.Unlock()
	}
	all, err := store.Registrations(ctx)
	byQueue := make(map[string]*driver.Registration, len(all))
	for i, r := range all {
		byQueue[r.Subscription.Queue()] = &all[i]
	}
	for _, c := range consumers {
		if r := byQueue[c.Subscription.Whole().Queue()]; r != nil {
			c.registration.Store(r)
			c.registered.Fire()
			c.switchPause(r.Paused)
		}
	}
	return err
}
