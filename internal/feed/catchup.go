package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/history"
)

const (
	reportEvery = 5 * time.Second
	// An idle queue is checked against its owners soon after it connects, and then
	// less and less often.
	firstTailCheck, lastTailCheck = time.Second, 15 * time.Second
)

var (
	errSkipped     = errors.New("an operator gave up on the history")
	errInterrupted = errors.New("the transport was lost")
)

// want starts a catch-up that reads a log through a position. The caller holds mu.
func (f *Feed) want(log string, target int64) {
	if !f.catching {
		f.catching, f.progress.Skips = true, f.Skips()
	}
	f.cursor(log).target = target
	f.changed.Fire()
}

func (f *Feed) setWaiting(text string) {
	if f.progress.Waiting != text {
		f.progress.Waiting = text
		f.touch()
	}
}

// watchTail finds a gap that no later event has come to show.
func (f *Feed) watchTail(ctx context.Context) error {
	for wait, seen := firstTailCheck, 0; ; wait = min(2*wait, lastTailCheck) {
		var session, arrivals int
		err := f.await(ctx, &f.changed, func() bool {
			session, arrivals = f.session, f.arrivals
			return f.connected
		})
		if err != nil {
			return err
		}
		if session != seen {
			wait, seen = firstTailCheck, session
		}
		quiet, cancel := context.WithTimeout(ctx, wait)
		_ = f.await(quiet, &f.changed, func() bool { return f.session != session })
		cancel()

		idle := func() bool {
			return f.session == session && f.arrivals == arrivals && !f.catching && f.inHand() == 0
		}
		var owners []history.Owner
		var ask bool
		if f.locked(func() { ask = idle() }); ask {
			owners, _ = f.Archive.Owners(ctx, f.Subscription.Topic) // the next check may hear more
		}
		f.locked(func() {
			if !idle() {
				return
			}
			for _, owner := range owners {
				c := f.logs[owner.Log]
				if c == nil && f.owed(owner.Last) || c != nil && !c.forgiven && (c.saved().settled() < owner.Last.Position || c.rewound(owner.Last)) {
					f.want(owner.Log, owner.Last.Position)
				}
			}
		})
	}
}

func (f *Feed) inHand() (n int) {
	for _, c := range f.logs {
		n += len(c.inHand)
	}
	return n
}

func (f *Feed) keepFilled(ctx context.Context) error {
	for {
		var fresh bool
		err := f.await(ctx, &f.changed, func() bool {
			fresh = f.progress.Fresh
			return f.catching
		})
		if err == nil && fresh {
			if err = f.findOwners(ctx); errors.Is(err, errSkipped) {
				err = nil
				f.locked(func() { f.progress.Since = time.Now().UTC() })
			}
		}
		for err == nil {
			log := f.nextLog()
			if log == "" {
				break
			}
			if err = f.fill(ctx, log); errors.Is(err, errSkipped) {
				err = f.forgive(ctx, log)
			} else if errors.Is(err, errInterrupted) {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
}

// nextLog returns a log that is to be read. If there is none, it ends the catch-up.
func (f *Feed) nextLog() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for log, c := range f.logs {
		if c.target > 0 {
			return log
		}
	}
	f.goLive()
	return ""
}

func (f *Feed) goLive() {
	if f.progress.Behind {
		f.Log.Info("caught up with history; going live")
	}
	f.catching, f.progress.Fresh, f.progress.Behind, f.progress.Waiting = false, false, false, ""
	f.touch()
	kept := f.kept
	f.kept = nil
	for _, d := range kept {
		f.receive(d)
	}
}

// forgive gives up on what is missing of a log, once nothing of it is in hand.
func (f *Feed) forgive(ctx context.Context, log string) error {
	return f.await(ctx, &f.changed, func() bool {
		c := f.logs[log]
		if len(c.inHand) > 0 {
			return false
		}
		c.target, c.forgiven = 0, true
		return true
	})
}

// Reachable returns the known logs once they can all be read, less those that an
// operator gives up on meanwhile. The queue stays live.
func (f *Feed) Reachable(ctx context.Context) (logs []string, err error) {
	f.locked(func() { logs, f.progress.Skips = slices.Collect(maps.Keys(f.logs)), f.Skips() })
	logs = slices.DeleteFunc(logs, func(log string) bool {
		return errors.Is(f.patiently(ctx, func() error { return f.Archive.Reach(ctx, log, f.Subscription.Topic) }), errSkipped)
	})
	return logs, ctx.Err()
}

// patiently tries to reach an owner until it can, and says meanwhile that it waits.
func (f *Feed) patiently(ctx context.Context, try func() error) (err error) {
	_ = again.Until(ctx, f.Log, "read the history of topic "+f.Subscription.Topic, func() error {
		err = try()
		f.mu.Lock()
		defer f.mu.Unlock()
		switch {
		case err == nil:
			f.setWaiting("")
		case ctx.Err() != nil:
		case f.Skips() > f.progress.Skips:
			f.Log.Warn("giving up on history, as an operator asked", "error", err)
			err, f.progress.Skips = errSkipped, f.Skips()
			f.setWaiting("")
			return nil
		default:
			f.setWaiting(err.Error())
		}
		return err
	})
	return err
}

func (f *Feed) findOwners(ctx context.Context) error {
	return f.patiently(ctx, func() error {
		owners, err := f.Archive.Owners(ctx, f.Subscription.Topic)
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, owner := range owners {
			f.cursor(owner.Log).target = owner.Last.Position
		}
		if err == nil && len(f.logs) == 0 {
			return fmt.Errorf("waiting for the service that owns topic %s", f.Subscription.Topic)
		}
		return err
	})
}

// fill reads one log up to its target.
func (f *Feed) fill(ctx context.Context, log string) error {
	f.mu.Lock()
	c, session := f.logs[log], f.session
	q, target := history.Query{Topic: f.Subscription.Topic, After: c.received, Seen: c.time}, c.target
	if len(c.missing) > 0 {
		q.After = c.missing[0] - 1
	} else if c.received == 0 {
		q.Since = f.progress.Since
	}
	from := q.After
	f.mu.Unlock()

	// The next pages are read while one is handled.
	pages := make(chan driver.Page, 2)
	reading, stop := context.WithCancel(ctx)
	var readErr error
	go func() {
		defer close(pages)
		for more := true; more && readErr == nil; {
			var page driver.Page
			readErr = f.patiently(reading, func() (err error) {
				page, err = f.Archive.Read(reading, log, q)
				return err
			})
			if readErr == nil {
				pages <- page
			}
			q, more = history.Query{Topic: q.Topic, After: page.Through}, page.More && page.Through < target
		}
	}()
	defer func() {
		for stop(); ; {
			if _, open := <-pages; !open {
				return
			}
		}
	}()

	events, reported := 0, time.Now()
	for page := range pages {
		if events == 0 && len(page.Entries) > 0 && page.Entries[0].Position <= from {
			if err := f.rewind(ctx, log, session, page.Entries[0].Position-1); err != nil {
				return err
			}
		}
		// The first page goes the careful way: it may be what killed the last process.
		if err := f.take(ctx, log, session, page, events > 0); err != nil {
			return err
		}
		if events += len(page.Entries); time.Since(reported) > reportEvery {
			reported = time.Now()
			f.Log.InfoContext(ctx, "catching up", "events", events, "position", page.Through, "target", max(target%toEnd, page.Through))
		}
	}
	if readErr != nil {
		return readErr
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.session != session {
		return errInterrupted
	}
	if target != toEnd && c.received < target || len(c.missing) > 0 && c.missing[0] <= min(target, c.received) {
		f.Log.WarnContext(ctx, "the log no longer has some events; it may have been restored from a backup", "log", log)
		c.forgiven = true
	}
	c.pass(0, c.doubt) // the owner has been heard on it
	c.target = 0
	return nil
}

// rewind goes back to where a restored log differs, once the old events are done with.
func (f *Feed) rewind(ctx context.Context, log string, session int, position int64) (err error) {
	f.Log.WarnContext(ctx, "the log has been restored from a backup; reading its new events", "log", log, "after", position)
	waitErr := f.await(ctx, &f.changed, func() bool {
		c := f.logs[log]
		switch {
		case f.session != session:
			err = errInterrupted
		case len(c.inHand) > 0:
			return false
		default:
			c.received, c.missing = position, slices.DeleteFunc(c.missing, func(missing int64) bool { return missing > position })
		}
		return true
	})
	return errors.Join(err, waitErr)
}

// take deals with one page of history.
func (f *Feed) take(ctx context.Context, log string, session int, page driver.Page, hurry bool) error {
	messages := make([]driver.Message, len(page.Entries))
	for i, entry := range page.Entries {
		messages[i] = entry.Message
		messages[i].Place = driver.Place{Log: log, Position: entry.Position}
	}
	var c *cursor
	f.locked(func() { c, hurry = f.logs[log], hurry && f.progress.Fresh && f.Bulk != nil })
	err := f.await(ctx, &f.changed, func() bool {
		return f.session != session || f.inHand() == 0 || !hurry && f.inHand() <= driver.Prefetch
	})
	for err == nil && hurry && len(messages) > 0 {
		n := f.bulk(c, messages)
		messages, hurry, err = messages[n:], n > 0, ctx.Err()
	}
	if err != nil {
		return err
	}

	// What goes on from here leaves inbox marks, so it is recorded as open first, and
	// never handled in bulk afterwards.
	var deliveries []driver.Delivery
	f.locked(func() {
		if f.session != session {
			err = errInterrupted
			return
		}
		for _, m := range messages {
			if d, fresh := f.track(driver.Delivery{Message: m, Ack: func() {}}); fresh {
				deliveries = append(deliveries, d)
			}
		}
		c.pass(page.Through, time.Time{})
		f.touch()
	})
	if err == nil && len(deliveries) > 0 {
		err = f.persist(ctx)
	}
	f.locked(func() {
		if err == nil && f.session != session {
			err = errInterrupted
		}
		for i := 0; i < len(deliveries) && err == nil; i++ {
			f.Next(deliveries[i])
		}
	})
	return err
}

// bulk returns how many messages it has handled, with the progress saved in the same
// transaction. If that commits though it seems to fail, the next save conflicts.
func (f *Feed) bulk(c *cursor, messages []driver.Message) (handled int) {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.mu.Lock()
	p, clean := f.snapshot(), len(c.missing)+len(c.inHand) == 0 && c.received < messages[0].Place.Position
	f.mu.Unlock()
	if !clean {
		return 0
	}
	log := messages[0].Place.Log
	var after cursor
	err := f.Bulk(messages, func(ctx context.Context, n int) error {
		handled, after = n, cursor{time: p.Logs[log].Time}
		for _, m := range messages[:n] {
			after.pass(m.Place.Position, m.Time)
		}
		p.Logs[log] = Cursor{Received: after.received, Time: after.time, Target: p.Logs[log].Target}
		return p.save(ctx, f.Store, f.Subscription)
	})
	if err != nil {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress.revision++
	c.pass(after.received, after.time)
	return handled
}

// Catching reports whether live events wait for history.
func (f *Feed) Catching() (catching bool) {
	f.locked(func() { catching = f.catching })
	return catching
}
