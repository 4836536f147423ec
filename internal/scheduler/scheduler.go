// Package scheduler owns the loop that logs scheduled events when they are due.
package scheduler

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/clock"
)

// pollEvery is the safety net for events that another process schedules, and for
// a clock that jumps.
const pollEvery = time.Second

// Store is what the scheduler needs of a [driver.Store].
type Store interface {
	driver.Timetable
	Exclusive(ctx context.Context, name string, fn func(context.Context) error) error
}

// Run fires a store's events whenever no other scheduler does, until ctx ends.
func Run(ctx context.Context, store Store, log *slog.Logger) {
	_ = again.Until(ctx, log, "fire scheduled events", func() error { // what is unfired stays in the store
		return store.Exclusive(ctx, "scheduler", func(held context.Context) error { return fire(held, store) })
	})
}

// fire never returns nil, so that a hold which is lost is taken again.
func fire(ctx context.Context, timetable driver.Timetable) error {
	for {
		scheduled := timetable.Scheduled()
		next, err := timetable.Fire(ctx, clock.From(ctx).Now())
		if err != nil {
			return err
		}
		wait := again.Tick(pollEvery)
		if !next.IsZero() {
			wait = min(wait, clock.From(ctx).Until(next))
		}
		if !clock.From(ctx).Sleep(ctx, wait, scheduled) {
			return context.Cause(ctx)
		}
	}
}
