// Package clock owns the time by which events are stamped and fall due. It is the
// machine's, unless a test has put a clock of its own in the context.
package clock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/wake"
)

// Clock stands still until it is set. The nil Clock is the machine's.
type Clock struct {
	now   atomic.Pointer[time.Time]
	moved wake.Signal
}

type key struct{}

// Into returns a context that carries the clock.
func (c *Clock) Into(ctx context.Context) context.Context {
	if c == nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, c)
}

// From returns the clock that ctx carries.
func From(ctx context.Context) *Clock {
	c, _ := ctx.Value(key{}).(*Clock)
	return c
}

// Now returns the time. A clock that has not been set shows the machine's.
func (c *Clock) Now() time.Time {
	if c != nil && c.now.Load() != nil {
		return *c.now.Load()
	}
	return time.Now()
}

// Until is time.Until by this clock.
func (c *Clock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// Set moves the clock, and wakes those who sleep by it.
func (c *Clock) Set(now time.Time) {
	c.now.Store(new(now.Round(0)))
	c.moved.Fire()
}

// Adopt returns what a time means on this clock. One that was reckoned from time.Now,
// which its monotonic reading shows, lies as far ahead here as it does on the machine's.
func (c *Clock) Adopt(t time.Time) time.Time {
	if c == nil || t == t.Round(0) { //nolint:staticcheck // only == sees the monotonic reading
		return t
	}
	return c.Now().Add(time.Until(t))
}

// Sleep is [again.Sleep] that also ends when the clock is set.
func (c *Clock) Sleep(ctx context.Context, d time.Duration, sooner <-chan struct{}) bool {
	if c == nil {
		return again.Sleep(ctx, d, sooner)
	}
	// On a clock that stands still, the shortest wait never ends by itself.
	timer := time.NewTimer(max(d, 50*time.Millisecond))
	defer timer.Stop()
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-sooner:
		case <-c.moved.Next():
		}
	}
	return ctx.Err() == nil
}
