// Package relay owns the sending of the event log to a broker.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/follow"
	"github.com/millrace/millrace/internal/history"
	"github.com/millrace/millrace/internal/telemetry"
)

// Relay sends each logged event at least once, in order.
type Relay struct {
	Store     driver.Store
	Broker    driver.Broker
	Archive   *history.Archive
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry

	unroutable atomic.Int64
}

// Unroutable counts the events that this relay sent and no queue received.
func (r *Relay) Unroutable() int64 { return r.unroutable.Load() }

// Run relays, and answers requests for history, whenever no other relay of the store
// does. After ctx ends it takes a moment to send what is left.
func (r *Relay) Run(ctx context.Context) {
	_ = again.Until(ctx, r.Log, "become the relay", func() error { // what is unsent stays in the log
		return r.Store.Exclusive(ctx, "relay", func(ctx context.Context) error {
			var serving sync.WaitGroup
			defer serving.Wait()
			serving.Go(func() {
				_ = again.Until(ctx, r.Log, "serve history", func() error { return r.serveHistory(ctx) })
			})
			_ = again.Until(ctx, r.Log, "relay events to the broker", func() error { return r.relay(ctx) })
			return context.Cause(ctx)
		})
	})
}

// serveHistory takes the broker's refusal for a failure only once there is history to
// serve, so that an app which only subscribes needs no permission for it.
func (r *Relay) serveHistory(ctx context.Context) error {
	refusal := r.Archive.Serve(ctx)
	if refusal == nil || failure.IsOutage(refusal) || len(r.Archive.Produces) > 0 {
		return refusal
	}
	for waited := false; ; waited = true {
		appended := r.Store.Appended()
		switch head, err := r.Store.Head(ctx); {
		case err != nil:
			return err
		case head > 0 && waited:
			return r.Archive.Serve(ctx)
		case head > 0:
			return refusal
		case !again.Sleep(ctx, time.Second, appended):
			return nil
		}
	}
}

func (r *Relay) send(ctx context.Context, messages []driver.Message) error {
	if len(messages) == 0 {
		return nil
	}
	end := r.Telemetry.Relay(ctx, messages)
	unroutable, err := r.Broker.Publish(ctx, messages...)
	end(err)
	if err != nil || unroutable == 0 {
		return err
	}
	r.Telemetry.Unroutable(ctx, unroutable)
	if r.unroutable.Add(int64(unroutable)) == int64(unroutable) {
		r.Log.InfoContext(ctx, "some events have no subscription; they stay in the log and are counted")
	}
	return nil
}

// Backlog returns the number of events past the relay's saved positions, and the
// age of the oldest.
func (r *Relay) Backlog(ctx context.Context) (events int64, age time.Duration, err error) {
	start, errStart := r.Start(ctx)
	cursors, errCursors := r.Store.Cursors(ctx)
	if err := errors.Join(errStart, errCursors); err != nil {
		return 0, 0, err
	}
	add := func(topic string, position int64) error {
		page, err := r.Store.Read(ctx, topic, position)
		if err != nil || len(page.Entries) == 0 {
			return err
		}
		count, err := r.Store.Count(ctx, topic, position)
		events, age = events+count, max(age, time.Since(page.Entries[0].Message.Time))
		return err
	}
	err = add("", start)
	for name, position := range cursors {
		if topic, apart := strings.CutPrefix(name, follow.LanePrefix); apart && err == nil {
			err = add(topic, position)
		}
	}
	return events, age, err
}
