package frameworktest

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/consumer"
)

// patience ends a test whose app never comes to rest. It outlasts a handler's default timeout.
const patience = 45 * time.Second

// Settle waits until the app is quiet: no handler runs, and none will before the clock
// moves. That takes in whatever the handlers emit, however many hops it goes.
func (a *App) Settle() {
	a.t.Helper()
	a.settle()
}

// Now returns the test's time, which [framework.Now] gives to handlers.
func (a *App) Now() time.Time { return a.rig.Clock.Now() }

// Advance moves the clock. It stops at each retry, deadline and scheduled event on the
// way until the app is quiet, so they happen in order and at their own time.
// Timeouts and rate limits go by the machine's clock.
func (a *App) Advance(d time.Duration) {
	a.t.Helper()
	if d < 0 {
		a.t.Fatalf("the clock cannot go back by %s", -d)
	}
	for end := a.Now().Add(d + time.Microsecond - 1).Truncate(time.Microsecond); ; {
		next := a.settle()
		if !a.Now().Before(end) {
			return
		}
		if next.IsZero() || next.After(end) {
			next = end
		}
		a.rig.Clock.Set(next.Add(time.Microsecond - 1).Truncate(time.Microsecond).UTC())
	}
}

// reading is one look at the whole app.
type reading struct {
	// busy says what is under way, or is empty.
	busy string
	// next is when the first thing that waits is due, or zero.
	next time.Time
	// progress grows with everything that happens.
	progress int64
}

// settle returns the next time at which something is due. Work may slip from a part that
// a reading has yet to look at into one that it has passed, so two in a row must agree.
func (a *App) settle() time.Time {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.Context(), patience)
	defer cancel()
	last := reading{busy: "it has not been looked at"}
	for wait := 50 * time.Microsecond; ; {
		now, err := a.read(ctx)
		if ctx.Err() != nil {
			a.t.Fatalf("the app is not quiet after %s: %s", patience, last.busy)
		}
		a.must("wait for the app", err)
		if now.busy == "" && now == last {
			return now.next
		}
		if last = now; now.busy != "" {
			a.rig.Clock.Set(a.Now()) // wakes whoever has missed the last move
			again.Sleep(ctx, wait, nil)
			wait = min(wait*3/2, 2*time.Millisecond)
		}
	}
}

func (a *App) read(ctx context.Context) (r reading, err error) {
	if r.next, err = a.store.Fire(ctx, a.Now()); err != nil {
		return r, err
	}
	if !r.next.IsZero() && !r.next.After(a.Now()) {
		r.busy = "scheduled events are due"
	}
	if r.progress, err = a.store.Head(ctx); err != nil {
		return r, err
	}
	for _, c := range a.rig.Consumers {
		if err := a.readConsumer(ctx, c, &r); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (a *App) readConsumer(ctx context.Context, c *consumer.Consumer, r *reading) error {
	sub, activity := c.Subscription, c.Activity()
	r.progress += activity.Arrived + activity.Attempts
	due := []time.Time{activity.Stalled}
	busy := func(why string) { r.busy = fmt.Sprintf("%s %s", sub.Queue(), why) }
	switch {
	case c.Paused():
		if activity.Open > 0 {
			busy("is pausing")
		}
		return nil
	case activity.Busy:
		busy("is handling messages")
		return nil
	case activity.Stalled.IsZero():
		last, err := a.store.Last(ctx, sub.Topic, math.MaxInt64)
		if err != nil {
			return err
		}
		if last.Position > activity.Position {
			busy("has events to read")
		}
		if due, err = c.Due(ctx); err != nil {
			return err
		}
		if c.Reset != nil {
			status, err := a.operator.Status(ctx, sub.Queue())
			if err != nil {
				return err
			}
			if status.CatchingUp {
				busy("is catching up")
			}
		}
	}
	for _, at := range due {
		if !at.After(a.Now()) {
			busy("has a retry that is due")
		} else if r.next.IsZero() || at.Before(r.next) {
			r.next = at
		}
	}
	return nil
}
