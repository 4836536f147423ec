package consumer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

// Observer is told of the end of each attempt, with the attempt's context.
type Observer func(ctx context.Context, outcome string, err error)

// Activity is what a consumer has done and has in hand, for those who wait for it.
type Activity struct {
	// Position is that of the last logged event that the transport has delivered.
	Position int64
	// Arrived counts the transport's messages, and Attempts the attempts that have ended.
	Arrived, Attempts int64
	// Handled, Retried and Poisoned count the attempts with that outcome.
	Handled, Retried, Poisoned int64
	// Open is the number of deliveries that are not yet settled.
	Open int64
	// Running is false until the consumer has its subscription to itself, and while it is paused.
	Running bool
	// Busy means that something runs, or is about to.
	Busy bool
	// Stalled, if set, is when the breaker lets the next message through. Nothing runs until then.
	Stalled time.Time
}

// tally counts for [Activity].
type tally struct {
	position, arrived, attempts, handled, retried, poisoned, open, handOffs, quota atomic.Int64
}

// SetQuota makes the consumer leave alone the deliveries after its first n.
func (c *Consumer) SetQuota(n int64) { c.tally.quota.Store(n) }

func (t *tally) count(result outcome) {
	switch result {
	case handled:
		t.handled.Add(1)
	case retried:
		t.retried.Add(1)
	case poisoned:
		t.poisoned.Add(1)
	}
	t.attempts.Add(1)
}

// Activity reads the stages of a message in their order, so that one which moves on
// meanwhile is seen in a later stage or in a later reading's Attempts.
func (c *Consumer) Activity() Activity {
	t, s := &c.tally, c.current.Load()
	a := Activity{Position: t.position.Load(), Arrived: t.arrived.Load(), Attempts: t.attempts.Load()}
	a.Running = s != nil && s.ctx.Err() == nil
	a.Busy = !a.Running || s.feed != nil && s.feed.Catching()
	out, lines := c.gate.Len()
	if until := c.breaker.Stalled(); !until.IsZero() && out == 1 { // the one that waits for the breaker
		a.Stalled = until
	} else if out+lines > 0 {
		a.Busy = true
	}
	a.Open, a.Busy = t.open.Load(), a.Busy || t.handOffs.Load() > 0
	a.Handled, a.Retried, a.Poisoned = t.handled.Load(), t.retried.Load(), t.poisoned.Load()
	return a
}

// Due returns the first times at which something that waits in the store or in memory
// is to run or to be poisoned.
func (c *Consumer) Due(ctx context.Context) (due []time.Time, err error) {
	for at := range c.sleepers.Range {
		due = append(due, *at.(*time.Time))
	}
	if c.env.Store == nil {
		return due, nil
	}
	slots, err := c.env.Store.Shelf(c.Subscription.Queue()).Upcoming(ctx, 1)
	for _, state := range [...]driver.State{driver.Scheduled, driver.Condemned} {
		if err == nil && c.holds != nil {
			var heads []driver.Slot
			heads, err = c.holds.Upcoming(ctx, c.Subscription.Part, state, 1)
			slots = append(slots, heads...)
		}
	}
	for _, slot := range slots {
		due = append(due, slot.Due)
	}
	return due, err
}
